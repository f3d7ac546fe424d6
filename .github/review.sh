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

# The event's base commit can be older than the one into which GitHub merged the pull request. Against the older one, a
# pull request could bring back what the base branch has removed since. A shallow clone hides a commit's parents from
# `HEAD^1`, so they are read from the commit itself.
read -r first second _ <<<"$(git cat-file commit HEAD | sed -n '/^$/,$!s/^parent //p' | tr '\n' ' ')"
is_merge_of_pull_request() {
  [ -n "$second" ] || return 1
  [ "$second" = "${POLC_HEAD:-}" ] && return
  [[ ${GITHUB_EVENT_NAME:-} == pull_request && $(git rev-parse HEAD) == "${GITHUB_SHA:-}" ]]
}
base=$POLC_BASE
if [ "${POLC_BASE_IS_CHOSEN:-}" != true ] && is_merge_of_pull_request; then
  base=$first
fi

# Fetches a commit unless the repository in this directory has it, and sets `commit` to its hash.
fetch() {
  commit=$(git -C "$1" rev-parse --quiet --verify --end-of-options "$2^{commit}") && return
  git -C "$1" fetch --quiet --depth 1 --no-recurse-submodules --end-of-options origin "$2" &&
    commit=$(git -C "$1" rev-parse --verify 'FETCH_HEAD^{commit}')
}

# The commits that this commit records for the submodules that are checked out. polc reports one that stays missing.
fetch_submodules() {
  local entry directory
  while IFS= read -r -d '' entry; do
    directory=$1/${entry#*$'\t'}
    if [ -e "$directory/.git" ] && fetch "$directory" "$(cut -f1 <<<"${entry#160000 commit }" | head -1)"; then
      fetch_submodules "$directory" "$commit"
    fi
  done < <(git -C "$1" ls-tree -r -z --full-tree "$2" | grep -z '^160000 ')
}

fetch . "$base"
base=$commit
fetch_submodules "$(git rev-parse --show-toplevel)" "$base"

# Exit code 1 is a verdict. Anything higher means that there is none, which no setting lets pass.
review() {
  polc diff --git="$base" --format "$1" -- "$POLC_PATH" >"$RUNNER_TEMP/polc-review.$2" || [ $? -eq 1 ]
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
