#!/bin/sh
# A widget, a page and an event in the sample shop of `understudy up`.
# Usage: examples/curl.sh http://HOST:PORT
set -eu
service=$1/understudy.v1.RecommendationService

call() {
  curl --silent --show-error --fail-with-body --max-time 5 --json "$2" "$service/$1"
  echo
}

call Recommend '{"user_id": "ines-244", "count": 3}'
call BatchRecommend '{"user_id": "ines-244", "widgets": [{"count": 3}, {"placement": "buy_again"}]}'
call RecordEvents '{"user_id": "ines-244", "events": [{"type": "EVENT_TYPE_VIEW", "product_id": "COF-101"}]}'
