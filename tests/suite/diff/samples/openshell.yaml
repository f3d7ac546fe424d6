version: 1
filesystem_policy:
  include_workdir: true
  read_only: [/usr, /data]
  read_write: [/scratch]
process: { run_as_user: sandbox, run_as_group: sandbox }
network_policies:
  docs:
    binaries: [{ path: /usr/bin/curl }]
    endpoints:
      - host: docs.example
        port: 443
        protocol: rest
        enforcement: enforce
        rules: [{ allow: { method: GET, path: /manual/** } }]
      - host: tools.example
        port: 8443
        allowed_ips: [192.0.2.0/24]
        protocol: mcp
        enforcement: enforce
        rules: [{ allow: { method: tools/list } }]
