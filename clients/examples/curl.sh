#!/bin/sh
# Classify with curl alone: sh curl.sh [HOST:PORT [NAME]]
curl --silent --show-error --fail-with-body "http://${1:-127.0.0.1:8000}/v2/models/${2:-sentiment}/infer" --data '{
  "inputs": [{"name": "text", "datatype": "BYTES", "shape": [2, 1],
              "data": ["A warm, funny film.", "It broke after two days."]}]
}'
