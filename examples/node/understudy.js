// A storefront's client, built at run time from the .proto. Copy this file and that one.

import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const PROTO = new URL("../../protos/understudy/v1/recommendation.proto", import.meta.url);
const definition = loader.loadSync(fileURLToPath(PROTO), { enums: String, defaults: true });
const { RecommendationService } = grpc.loadPackageDefinition(definition).understudy.v1;

const OPTIONS = {
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 500,
  "grpc.service_config": JSON.stringify({
    loadBalancingConfig: [{ round_robin: {} }],
    methodConfig: [
      {
        name: [{ service: "understudy.v1.RecommendationService" }],
        retryPolicy: {
          retryableStatusCodes: ["UNAVAILABLE", "CANCELLED"],
          maxAttempts: 4,
          initialBackoff: "0.004s",
          maxBackoff: "0.02s",
          backoffMultiplier: 2,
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

// For TLS, pass `credentials: grpc.credentials.createSsl(ca, key, cert)`.
export function connect(target, { timeoutMs = 150, token, credentials } = {}) {
  const stub = new RecommendationService(target, credentials ?? grpc.credentials.createInsecure(), OPTIONS);
  const metadata = new grpc.Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);

  // Resolves to null when the service is out of reach.
  const call = (method, request) =>
    new Promise((resolve, reject) => {
      stub[method](request, metadata, { deadline: Date.now() + timeoutMs }, (error, response) => {
        if (error && MISTAKES.includes(error.code)) return reject(error);
        if (error) console.warn(`understudy: ${error.message}`);
        resolve(response ?? null);
      });
    });

  return {
    recommend: async (request) => (await call("recommend", request)) ?? HIDDEN,
    page: async (request) => (await call("batchRecommend", request))?.widgets ?? request.widgets.map(() => HIDDEN),
    recordEvents: async (request) => (await call("recordEvents", request)) !== null,
    close: () => stub.close(),
  };
}
