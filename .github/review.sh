#!/usr/bin/env bash
# The body of the action. action.yml says what the POLC_ variables hold.
set -euo pipefail

# polc's errors quote the pull request, and the runner obeys `##[command]` anywhere in a line.
polc() {
  { command polc "$@" 2>&1 >&3 | sed 's/##\[/## [/g' >&2; } 3>&1
}

status=0
strictness=()
[ "$POLC_DENY_WARNINGS" != true ] || strictness=(--deny-warnings)
polc check --format github "${strictness[@]}" -- "$POLC_PATH" || status=$?
[ -n "$POLC_BASE" ] || exit "$status"

git cat-file -e --end-of-options "$POLC_BASE" 2>/dev/null || git fetch --quiet --depth 1 --end-of-options origin "$POLC_BASE"

# Exit code 1 is a verdict. Anything higher means that there is none, which no setting lets pass.
review() {
  polc diff --git="$POLC_BASE" --format "$1" -- "$POLC_PATH" >"$RUNNER_TEMP/polc-review.$2" || [ $? -eq 1 ]
}
review markdown md
review html html
verdict=$(sed -n '1s/^## polc: \([a-z]*\).*/\1/p' "$RUNNER_TEMP/polc-review.md")
cat "$RUNNER_TEMP/polc-review.md" >>"$GITHUB_STEP_SUMMARY"
printf 'verdict=%s\nreport=%s\n' "$verdict" "$RUNNER_TEMP/polc-review.html" >>"$GITHUB_OUTPUT"

if [ -n "$POLC_COMMENT_ON" ] && [ "$verdict" != equivalent ]; then
  # A pull request from a fork has a token that cannot comment.
  gh pr comment "$POLC_COMMENT_ON" --body-file "$RUNNER_TEMP/polc-review.md" ||
    echo "::warning::polc could not comment; the review is in the job's summary"
fi

case $verdict in
  equivalent | narrows) ;;
  *) [ "$POLC_ALLOW_WIDENING" = true ] || status=1 ;;
esac
exit "$status"
