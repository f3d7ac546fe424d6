name: polc
description: Check sandbox policies, and show what a pull request makes possible

inputs:
  path:
    description: The directory to search for policies
    default: .
  base:
    description: >-
      The commit to compare with. For a pull request, the default stands for the first parent of its merge commit.
      Without one, the policies are only checked
    default: ${{ github.event.pull_request.base.sha }}
  deny-warnings:
    description: Fail on a warning too
    default: "false"
  accept:
    description: >-
      The digest of a review that someone has accepted, with or without `polc:` before it. The step passes if the review
      still has that digest. Take it only from what the pull request's author cannot write
    default: ""
  allow-widening:
    description: Pass whatever the change widens, also after any later push. `accept` is safer
    default: "false"
  comment:
    description: "Post the review as a comment, which needs the permission `pull-requests: write`"
    default: "true"
  token:
    description: The token for that comment
    default: ${{ github.token }}
  checksum:
    description: >-
      The SHA-256 of the release's archive for this runner, in place of the one that the release lists. With it, polc
      is never built from source
    default: ""

outputs:
  verdict:
    description: equivalent, narrows, widens, mixed or unproved
    value: ${{ steps.review.outputs.verdict }}
  digest:
    description: What `accept` takes to pass this review. It is empty if the review passes anyway
    value: ${{ steps.review.outputs.digest }}
  report:
    description: The path of the review as an HTML page
    value: ${{ steps.review.outputs.report }}

runs:
  using: composite
  steps:
    # From the action's own directory, so that no toolchain file or cargo configuration of the pull request applies.
    - shell: bash
      working-directory: ${{ github.action_path }}
      run: bash .github/install.sh
      env:
        POLC_RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        POLC_REF: ${{ github.action_ref }}
        POLC_CHECKSUM: ${{ inputs.checksum }}
    - id: review
      shell: bash
      run: PATH="$RUNNER_TEMP/polc/bin:$PATH" bash "$GITHUB_ACTION_PATH/.github/review.sh"
      env:
        POLC_PATH: ${{ inputs.path }}
        POLC_BASE: ${{ inputs.base }}
        POLC_BASE_IS_CHOSEN: ${{ inputs.base != github.event.pull_request.base.sha }}
        POLC_HEAD: ${{ github.event.pull_request.head.sha }}
        POLC_DENY_WARNINGS: ${{ inputs.deny-warnings }}
        POLC_ACCEPT: ${{ inputs.accept }}
        POLC_ALLOW_WIDENING: ${{ inputs.allow-widening }}
        POLC_COMMENT_ON: ${{ inputs.comment == 'true' && github.event.pull_request.number || '' }}
        GH_TOKEN: ${{ inputs.token }}
