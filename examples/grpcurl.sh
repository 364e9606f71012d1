#!/bin/sh
# A widget, a page and an event in the sample shop of `understudy up`, with nothing but the .proto.
# Usage: examples/grpcurl.sh HOST:PORT
set -eu
target=$1

call() {
  grpcurl -plaintext -max-time 5 \
    -import-path "$(dirname "$0")/../protos" -proto understudy/v1/recommendation.proto \
    -d "$2" "$target" "understudy.v1.RecommendationService/$1"
}

call Recommend '{"user_id": "ines-244", "count": 3}'
call BatchRecommend '{"user_id": "ines-244", "widgets": [{"count": 3}, {"placement": "buy_again"}]}'
call RecordEvents '{"user_id": "ines-244", "events": [{"type": "EVENT_TYPE_VIEW", "product_id": "COF-101"}]}'
