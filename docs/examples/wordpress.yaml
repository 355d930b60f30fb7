# WordPress with a WooCommerce shop. Guests share cached pages. Whoever is
# logged in or has a cart goes to the origin, except for static files.
zone: cdn.example.com
nameservers:
  ns1.cdn.example.com: 192.0.2.1
  ns2.cdn.example.com: 192.0.2.2
secret_file: ringcdn.secret
join: [192.0.2.1, 192.0.2.2]
tls:
  acme: {email: ops@example.com}

sites:
  shop:
    origin: https://192.0.2.80
    origin_host: www.example.com      # the name that WordPress knows itself by
    hosts: [www.example.com]
    redirect_hosts: [example.com]
    https_redirect: true
    ignore_query: [utm_*, fbclid, gclid]
    purge: {allow: [192.0.2.80]}      # for a purge plug-in on the origin
    rules:                            # the first that matches wins
      - {path: ["*.php", "*.php/*"], bypass: true}
      - {path: [/wp-content/*, /wp-includes/*], strip_cookies: true, ttl: 7d}
      - {path: [/wp-admin, /wp-admin/*, /wp-json, /wp-json/*, /wc-api, /wc-api/*, /wc-auth/*], bypass: true}
      # Use your own shop's paths, if it has renamed or translated these.
      - {path: [/cart, /cart/*, /checkout, /checkout/*, /my-account, /my-account/*], bypass: true}
      - {query: [add-to-cart, remove_item, wc-ajax, wc-api, download_file, preview, rest_route], bypass: true}
      # Add the cookie of any plug-in that changes pages, such as a currency switcher.
      - cookie:
          - wordpress_logged_in_*
          - wp-postpass_*
          - comment_author_*
          - woocommerce_*
          - wp_woocommerce_session_*
        bypass: true
      # Other cookies, such as those of analytics, make no difference: pages are fetched without them.
      - {path: "*", ttl: 5m, shared: true}
