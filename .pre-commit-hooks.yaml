- id: polc-check
  name: polc check
  description: Find conflicts in the sandbox policies, and prove their assertions
  entry: polc check . --allow-empty
  language: rust
  files: (?i)\.(pol|ya?ml|jsonc?|toml|rules|md)$
  pass_filenames: false

- id: polc-diff
  name: polc diff
  description: Stop a commit that widens a sandbox policy, or may
  entry: polc diff --git HEAD
  language: rust
  # A commit that only deletes a file has no file to match.
  always_run: true
  pass_filenames: false
