#!/usr/bin/env bash
# Fills fuzz/corpus with the recorded states, the second plan of each recording, and the reports.
set -euo pipefail
cd "$(dirname "$0")"
fixtures=../tests/fixtures
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p corpus/{saved,json,text,stream,state}

keep() {
    cp "$2" "corpus/$1/$(cksum <"$2" | cut -d' ' -f1)"
}

for recording in "$fixtures"/corpus/*.tar.gz; do
    tar -xzf "$recording" -C "$scratch"
done
while IFS= read -r file; do
    case $file in
    *.tfstate@*)
        { cat "${previous:-$file}" && printf '\0' && cat "$file"; } >"$scratch/pair"
        keep state "$scratch/pair"
        previous=$file
        ;;
    *run-02.plan.json) keep json "$file" ;;
    *run-02.*.jsonl) keep stream "$file" ;;
    *run-02.*.txt) keep text "$file" ;;
    *run-02.tfplan)
        keep saved "$file"
        if unzip -tq "$file" >/dev/null 2>&1; then
            for member in tfplan tfstate tfconfig/modules.json; do
                unzip -p "$file" "$member"
                printf '<member>'
            done >"$scratch/members"
            keep saved "$scratch/members"
        fi
        ;;
    esac
done < <(find "$scratch" -type f | sort)
for file in "$fixtures"/reports/*/*.txt ../crates/formats/tests/formats/plan.txt; do
    keep text "$file"
done
