#!/usr/bin/env bash
# The installed tgraph-push saves what tgraph.import would, whatever the names, or saves nothing.
set -uo pipefail

fixtures=$PWD/test/fixtures
work=$(mktemp -d)
trap 'dropdb --maintenance-db=postgres push; rm -rf "$work"' EXIT
createdb push
export PGDATABASE=push
cd "$work" || exit

count=0
expect() {
	count=$((count + 1))
	if [[ $3 == *"$2"* ]]; then
		echo "ok - $1"
	else
		echo "not ok - $1" && printf 'expected: %s\nfound: %s\n' "$2" "$3" >&2
	fi
}
sql() {
	echo "<$(psql -XqAt -v ON_ERROR_STOP=1 <<<"$1" 2>&1)>"
}
push() {
	tgraph-push "$@" 2>&1
	echo "status $?"
}

# Whether the live version of a model is what importing the named files here gives.
matches() {
	local name=$1 file paths='' contents=''
	shift
	for file in "$@"; do
		paths+=",'${file#"$fixtures"/*/}'" contents+=",decode('$(base64 <"$file")', 'base64')"
	done
	sql "SELECT tgraph.export('$name') = tgraph.export(tgraph.import_files(ARRAY[${paths#,}], ARRAY[${contents#,}]))"
}

svc=$fixtures/import/svc.onnx
expect "without the extension" 'tgraph is not installed in database "push"' "$(push m "$svc")"
psql -Xqc 'CREATE EXTENSION tgraph'

expect "a file" "Saved m version 1." "$(push m "$svc")"
expect "it arrives whole" "<t>" "$(matches m "$svc")"
expect "the next version" "Saved m version 2." "$(push m "$fixtures/trees/lightgbm_classes.txt" --no-deploy)"
expect "--no-deploy" "<1>" "$(sql "SELECT version FROM tgraph.models WHERE live")"

push net "$fixtures/import/network.onnx" >/dev/null
expect "ONNX with its data file" "<t>" "$(matches net "$fixtures"/import/network.onnx{,.data})"

cp -R "$fixtures/import/saved_model" folder
mkdir folder/.git
cp "$svc" folder/.git/hidden.onnx
: >folder/empty
CDPATH=. push tf folder/ >/dev/null
expect "a folder" "<t>" "$(matches tf "$fixtures"/import/saved_model/{*.pb,variables/*})"

# Together these would pass the limit on a model's size.
mkdir -p hub/onnx hub/openvino
cp "$svc" hub/onnx/model.onnx
dd if=/dev/null of=hub/onnx/model_O2.onnx bs=1048576 seek=501 2>/dev/null
ln hub/onnx/model_O2.onnx hub/openvino/openvino_model.bin
push hub hub >/dev/null
expect "a folder with other copies of the model" "<t>" "$(matches hub "$svc")"
touch hub/tokenizer.json
expect "a model without its tokenizer" "give its folder" "$(push hub hub/onnx/model.onnx)"

# Of several pieces, the last one full.
json=$fixtures/trees/xgboost_linear.json
{ head -c $((3 * 786432 - $(wc -c <"$json"))) /dev/zero | tr '\0' ' ' && cat "$json"; } >large.json
push large large.json >/dev/null
expect "a large file" "<t>" "$(matches large "$json")"

odd=$'-it\'s "a" \\. :name $(false) \t\n*é.onnx'
cp "$svc" "./$odd"
push odd -- "$odd" >/dev/null
expect "an odd file name" "<t>" "$(matches odd "$svc")"

push --features="it's, a\\b ,:deploy" --classes "H,L=1,\`M\`" named "$svc" >/dev/null
expect "features and classes stay text" "<it's/a\\b/:deploy|H/L=1/\`M\`>" "$(sql "
	SELECT array_to_string(features, '/'), array_to_string(classes, '/') FROM tgraph.models WHERE name = 'named'")"
push --options '{"classes": ["a,b", "c"]}' --positive a,b options "$fixtures/import/pipeline.onnx" >/dev/null
expect "--options and --positive" "<a,b>" "$(sql "SELECT positive FROM tgraph.models WHERE name = 'options'")"

before=$(sql "SELECT count(*) FROM tgraph.models")
mkdir nothing
cp "$fixtures/import/network.onnx" .
head -c 200 "$svc" >cut.onnx
expect "--help" "Usage: tgraph-push" "$(push --help)"
expect "no operands" $'expected NAME and FILE_OR_FOLDER; see --help\nstatus 2' "$(push m)"
expect "an unknown option" "unknown option --feature=a;" "$(push --feature=a m "$svc")"
expect "an option without its value" "--classes needs a value" "$(push m "$svc" --classes)"
expect "a value for a switch" "unknown option --no-deploy=false" "$(push --no-deploy=false m "$svc")"
expect "no such file" "absent: no such file or folder" "$(push m absent)"
expect "an empty folder" "nothing has no files" "$(push m nothing)"
expect "a missing data file" "network.onnx.data" "$(push m network.onnx | grep -A1 ERROR)"
expect "a file cut short" "status 3" "$(push m cut.onnx)"
expect "options that are not JSON" "invalid input syntax for type json" "$(push --options '{' m "$svc")"
expect "a name is never SQL" "status 3" "$(push "m'); DROP SCHEMA tgraph_models CASCADE; --$(printf %064d 0)" "$svc")"
expect "no server" "status 2" "$(PGHOST=$work push m "$svc")"
expect "errors save nothing" "$before" "$(sql "SELECT count(*) FROM tgraph.models")"
echo "1..$count"
