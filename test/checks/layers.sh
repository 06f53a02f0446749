#!/usr/bin/env bash
# Each folder of src includes only those before it, and the kernels include nothing of PostgreSQL.
set -euo pipefail

layers=(kernels tensor graph ops session model features frontend train catalog scoring api)

# Prints a TAP line that passes if there is nothing to complain of.
expect_none() {
	if [ -z "$2" ]; then echo "ok - $1"; else echo "not ok - $1" && echo "$2" >&2; fi
}

echo "1..$((${#layers[@]} + 2))"
for index in "${!layers[@]}"; do
	later=$(IFS='|' && echo "${layers[*]:index+1}")
	expect_none "${layers[index]}" "$(grep -rnE --include='*.[ch]' \
		"#include \"(($later)/|\.\./)" "src/${layers[index]}" | while IFS= read -r line; do
		# PostgreSQL has a folder named catalog too.
		header=${line#*\"} && [ ! -e "src/${header%%\"*}" ] || echo "$line"
	done)"
done
expect_none "kernels stand alone" "$(grep -rn --include='*.[ch]' '#include "' src/kernels | grep -v '"kernels/')"
expect_none "every folder has its place" "$(find src -mindepth 2 -name '*.[ch]' |
	grep -vE "^src/($(IFS='|' && echo "${layers[*]}"))/")"
