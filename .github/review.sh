#!/usr/bin/env bash
# The body of the action. action.yml says what the POLC_ variables hold.
set -euo pipefail

# polc's errors quote the pull request, and the runner obeys `##[command]` anywhere in a line.
polc() {
  { command polc "$@" 2>&1 >&3 | sed 's/##\[/## [/g' >&2; } 3>&1
}

check() {
  local strictness=()
  [ "$POLC_DENY_WARNINGS" != true ] || strictness=(--deny-warnings)
  polc check --allow-empty --format github ${strictness[@]+"${strictness[@]}"} "$@" -- "$POLC_PATH"
}
if [ -z "$POLC_BASE" ]; then
  check
  exit
fi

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

# Sets `reviewed` to polc's exit code. 1 is a verdict. Anything higher means that there is none, which no setting lets pass.
digest=${POLC_ACCEPT:-}
review() {
  reviewed=0
  polc diff --git="$base" ${digest:+"--accept=${digest#polc:}"} --format "$1" -- "$POLC_PATH" \
    >"$RUNNER_TEMP/polc-review.$2" || reviewed=$?
  [ "$reviewed" -le 1 ]
}
if ! { review markdown md && review html html && review json json; }; then
  check --config-from="$base" || true
  exit "$reviewed"
fi

# Within a JSON string a quote is escaped, so no text of the pull request looks like a key.
first_value_of() {
  { grep -o "[{,]\"$1\":\"[0-9a-z]*\"" "$RUNNER_TEMP/polc-review.json" || true; } | sed -n '1s/.*:"\(.*\)"/\1/p'
}
verdict=$(first_value_of verdict)
cat "$RUNNER_TEMP/polc-review.md" >>"$GITHUB_STEP_SUMMARY"
printf 'verdict=%s\ndigest=%s\nreport=%s\n' "$verdict" "$(first_value_of digest)" "$RUNNER_TEMP/polc-review.html" \
  >>"$GITHUB_OUTPUT"

if [ -n "$POLC_COMMENT_ON" ] && [ "$verdict" != equivalent ]; then
  # A pull request from a fork has a token that cannot comment.
  gh pr comment "$POLC_COMMENT_ON" --body-file "$RUNNER_TEMP/polc-review.md" ||
    echo "::warning::polc could not comment; the review is in the job's summary"
fi

# The pull request's own polc.toml and baseline count only if they excuse no more, or a reviewer has accepted them.
if [ "$reviewed" -eq 0 ]; then
  check
else
  check --config-from="$base"
  [ "$POLC_ALLOW_WIDENING" = true ]
fi
