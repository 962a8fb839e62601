#!/bin/sh
# Plays every example against a running server, and stops at the first error.
#
#   sh play.sh [URL] [FOLDER]
#
# Each answer is printed or, with FOLDER, saved there. KNN_API_KEY is sent if it is set.
# The models fruit, fruit-copy and rent are created and deleted again, and must not exist beforehand.
set -eu

url=${1:-http://localhost:8000}
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
saved=${2:-}
# In a file, so that the key is not in the list of processes.
printf 'Authorization: Bearer %s\n' "${KNN_API_KEY:-}" >"$work/headers"

# send METHOD PATH [CURL OPTIONS]
send() {
  method=$1 path=$2
  shift 2
  curl --silent --show-error --fail-with-body --header "@$work/headers" --request "$method" \
    --output "$work/answer" "$@" "${url%/}$path" || { cat "$work/answer" >&2; exit 1; }
}

# play NAME METHOD PATH [EXTENSION OF THE ANSWER]: sends NAME.request.json or NAME.request.csv, if there is one.
play() {
  request="$here/$1.request" extension=${4:-json}
  : >"$work/answer"
  if [ -f "$request.json" ]; then
    send "$2" "$3" --header 'Content-Type: application/json' --data-binary "@$request.json"
  elif [ -f "$request.csv" ]; then
    send "$2" "$3" --header 'Content-Type: text/csv' --data-binary "@$request.csv"
  else
    send "$2" "$3"
  fi
  echo "$2 $3"
  if [ -n "$saved" ]; then
    cp "$work/answer" "$saved/$1.response.$extension"
  elif [ "$extension" != parquet ]; then
    cat "$work/answer" && echo
  fi
}

play check_health        GET    /health
play check_readiness     GET    /health/ready
play check_access        GET    /access
play survey_columns      POST   /columns
play create_model        POST   /models
play describe_model      GET    /models/fruit
play predict             POST   /models/fruit/predict
play find_neighbors      POST   /models/fruit/neighbors
play preview             POST   /models/fruit/preview
play evaluate            POST   /models/fruit/evaluate
play diagnose            GET    /models/fruit/diagnostics
play find_suspects       GET    '/models/fruit/suspects?limit=1'
play find_components     GET    /models/fruit/components
play tune                POST   /models/fruit/tune

play v2_describe_server  GET    /v2
play v2_check_health     GET    /v2/health/live
play v2_check_readiness  GET    /v2/health/ready
play v2_describe_model   GET    /v2/models/fruit
version=$(sed 's/.*"versions":\["\([0-9]*\)".*/\1/' "$work/answer")
play v2_check_model      GET    /v2/models/fruit/ready
play v2_infer            POST   /v2/models/fruit/infer
play v2_describe_version GET    "/v2/models/fruit/versions/$version"
play v2_check_version    GET    "/v2/models/fruit/versions/$version/ready"
play v2_infer_version    POST   "/v2/models/fruit/versions/$version/infer"

play change_settings     PATCH  /models/fruit
play add_rows            POST   /models/fruit/rows
play edit_rows           PATCH  /models/fruit/rows
play list_rows           GET    '/models/fruit/rows?limit=2'
play delete_rows         DELETE '/models/fruit/rows?id=0&id=1'
play delete_chosen_rows  POST   /models/fruit/rows/delete
play export              GET    /models/fruit/export parquet
mv "$work/answer" "$work/fruit.parquet"
send POST /models --form "file=@$work/fruit.parquet" --form id=fruit-copy

send POST /models --data '{"id": "rent", "rows": [[30], [60]], "labels": [500.5, 900.5]}'
play replace_model       PUT    /models/rent
play list_models         GET    '/models?limit=1'
play delete_model        DELETE /models/fruit empty
send DELETE /models/fruit-copy
send DELETE /models/rent
play read_metrics        GET    /metrics txt
