// A storefront's client, built at run time from the .proto beside it. Copy this folder.

import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const PROTO = new URL("recommendation.proto", import.meta.url);
const definition = loader.loadSync(fileURLToPath(PROTO), { enums: String, defaults: true });
const { RecommendationService } = grpc.loadPackageDefinition(definition).understudy.v1;

const OPTIONS = {
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 500,
  // After a rolling update the name has other addresses; by default it is looked up again in 30 s.
  "grpc.dns_min_time_between_resolutions_ms": 50,
  "grpc.service_config": JSON.stringify({
    loadBalancingConfig: [{ round_robin: {} }],
    methodConfig: [
      {
        name: [{ service: "understudy.v1.RecommendationService" }],
        retryPolicy: {
          retryableStatusCodes: ["UNAVAILABLE", "CANCELLED"],
          maxAttempts: 5,
          initialBackoff: "0.004s",
          maxBackoff: "0.04s",
          backoffMultiplier: 3,
        },
      },
    ],
  }),
};
const MISTAKES = [
  grpc.status.INVALID_ARGUMENT,
  grpc.status.FAILED_PRECONDITION,
  grpc.status.UNAUTHENTICATED,
  grpc.status.PERMISSION_DENIED,
  grpc.status.UNIMPLEMENTED,
];
const HIDDEN = { source: "presentation_fallback", title: "", items: [] };

const JS_TYPES = { TYPE_STRING: "string", TYPE_BOOL: "boolean", TYPE_INT32: "number", TYPE_DOUBLE: "number" };

// Protobuf would drop a misspelt `optOut` without a word, and turn a wrong type into an outage.
function check(typeName, message) {
  const { field: fields } = definition[`understudy.v1.${typeName}`].type;
  for (const [name, value] of Object.entries(message)) {
    const field = fields.find((candidate) => candidate.name === name);
    if (!field) throw new TypeError(`${name} is not one of ${fields.map((known) => known.name).join(", ")}`);
    if (value === undefined || value === null) continue;
    const repeated = field.label === "LABEL_REPEATED";
    if (repeated !== Array.isArray(value)) throw new TypeError(`${name} must ${repeated ? "" : "not "}be an array`);
    for (const one of repeated ? value : [value]) {
      const wanted = JS_TYPES[field.type];
      if (field.type === "TYPE_MESSAGE") check(field.typeName, one);
      else if (wanted && typeof one !== wanted) throw new TypeError(`${name} takes a ${wanted}`);
    }
  }
}

// For TLS, pass `credentials: grpc.credentials.createSsl(ca, key, cert)`.
export function connect(target, { timeoutMs = 150, token, credentials } = {}) {
  const stub = new RecommendationService(target, credentials ?? grpc.credentials.createInsecure(), OPTIONS);
  const metadata = new grpc.Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);

  const send = (method, request, deadline) =>
    new Promise((resolve) => stub[method](request, metadata, { deadline }, (...outcome) => resolve(outcome)));

  // Resolves to null when the service is out of reach.
  async function call(method, request, waitMs = timeoutMs) {
    check(`${method}Request`, request);
    const deadline = Date.now() + waitMs;
    let [error, response] = await send(method, request, deadline);
    // The channel does not itself retry a proxy's 502.
    if (error?.code === grpc.status.UNAVAILABLE) [error, response] = await send(method, request, deadline);
    if (error && MISTAKES.includes(error.code)) throw error;
    if (error) console.warn(`understudy: ${error.message}`);
    return response ?? null;
  }

  return {
    recommend: async (request) => (await call("Recommend", request)) ?? HIDDEN,
    page: async (request) => (await call("BatchRecommend", request))?.widgets ?? request.widgets.map(() => HIDDEN),
    recordEvents: async (request) => (await call("RecordEvents", request)) !== null,
    updateProducts: async (request) => (await call("UpdateProducts", request, 5000)) !== null,
    close: () => stub.close(),
  };
}
