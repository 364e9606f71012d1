"""An HTTP model that does no work, to time the gateway's side of that transport."""

import json
import sys

from aiohttp import web

port, *product_ids = sys.argv[1:]
prediction = json.dumps({"product_ids": product_ids, "scores": [0.123456] * len(product_ids)})


async def predict(request):
    predictions = ",".join([prediction] * len((await request.json())["instances"]))
    return web.Response(text=f'{{"predictions": [{predictions}]}}')


application = web.Application()
application.router.add_post("/", predict)
web.run_app(application, host="127.0.0.1", port=int(port), access_log=None)
