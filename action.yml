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
  allow-widening:
    description: Pass even if the change widens a policy, or may
    default: "false"
  comment:
    description: "Post the review as a comment, which needs the permission `pull-requests: write`"
    default: "true"
  token:
    description: The token for that comment
    default: ${{ github.token }}

outputs:
  verdict:
    description: equivalent, narrows, widens, mixed or unproved
    value: ${{ steps.review.outputs.verdict }}
  report:
    description: The path of the review as an HTML page
    value: ${{ steps.review.outputs.report }}

runs:
  using: composite
  steps:
    # From the action's own directory, so that no toolchain file or cargo configuration of the pull request applies.
    - shell: bash
      working-directory: ${{ github.action_path }}
      run: cargo install --path . --locked --root "$RUNNER_TEMP/polc"
    - id: review
      shell: bash
      run: PATH="$RUNNER_TEMP/polc/bin:$PATH" bash "$GITHUB_ACTION_PATH/.github/review.sh"
      env:
        POLC_PATH: ${{ inputs.path }}
        POLC_BASE: ${{ inputs.base }}
        POLC_BASE_IS_CHOSEN: ${{ inputs.base != github.event.pull_request.base.sha }}
        POLC_HEAD: ${{ github.event.pull_request.head.sha }}
        POLC_DENY_WARNINGS: ${{ inputs.deny-warnings }}
        POLC_ALLOW_WIDENING: ${{ inputs.allow-widening }}
        POLC_COMMENT_ON: ${{ inputs.comment == 'true' && github.event.pull_request.number || '' }}
        GH_TOKEN: ${{ inputs.token }}
