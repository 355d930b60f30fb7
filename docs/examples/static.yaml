# A static site, as a generator or a bundler writes one.
zone: cdn.example.com
nameservers:
  ns1.cdn.example.com: 192.0.2.1
  ns2.cdn.example.com: 192.0.2.2
secret_file: ringcdn.secret
join: [192.0.2.1, 192.0.2.2]
tls:
  acme: {email: ops@example.com}

sites:
  www:
    origin: https://origin.example.com
    hosts: [www.example.com]          # a CNAME of www.cdn.example.com
    redirect_hosts: [example.com]
    https_redirect: true
    ignore_query: [utm_*, fbclid, gclid]
    negative_ttl: 1m
    rules:
      # A name here holds a hash of the content, so it never changes. If yours do not, remove this rule.
      - {path: /assets/*, strip_cookies: true, ttl: 365d}
      # After a deploy: ringcdn purge --site www --all --soft
      - {path: "*", strip_cookies: true, ttl: 1h}
