# A Debian package mirror. In sources.list:
#   deb http://debian.cdn.example.com/ stable main
zone: cdn.example.com
nameservers:
  ns1.cdn.example.com: 192.0.2.1
  ns2.cdn.example.com: 192.0.2.2
secret_file: ringcdn.secret
join: [192.0.2.1, 192.0.2.2]
cache: {memory: 1GiB, disk: 200GiB}

sites:
  debian:
    origin:                           # tried in order
      - http://mirror1.example.com/debian
      - http://mirror2.example.com/debian
    follow_redirects: 3               # else clients would be sent past the cache
    negative_ttl: 10s
    rules:
      # A folder's listing changes, even under /pool/.
      - {path: "*/", max_ttl: 0, stale: 7d}
      # These never change under one name.
      - {path: [/pool/*, /dists/*/by-hash/*], ttl: 365d}
      # Indexes must agree with each other, so each use checks with the origin.
      # While no origin answers, the last copy serves.
      - {path: "*", max_ttl: 0, stale: 7d}
