// Connect's own generated client. Usage: npm install && npm run generate && node main.js URL

import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { EventType, RecommendationService } from "./generated/understudy/v1/recommendation_pb.js";

const baseUrl = process.argv[2] ?? "http://127.0.0.1:8080";
const transport = createConnectTransport({ baseUrl, httpVersion: "1.1", defaultTimeoutMs: 2000 });
const client = createClient(RecommendationService, transport);
const userId = "ines-244";

try {
  const { title, items, requestId } = await client.recommend({ userId, count: 4 });
  console.log(title, items.map((item) => item.productId));
  const events = [{ type: EventType.CLICK, productId: items[0].productId, requestId }];
  console.log("recorded:", (await client.recordEvents({ userId, events })).recorded);
} catch (error) {
  if (![Code.Unavailable, Code.DeadlineExceeded].includes(ConnectError.from(error).code)) throw error;
  console.log("Out of reach: hide the widget.");
}
