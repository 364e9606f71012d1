// Sets up Vendure with its sample products, and carries out the plan.
// Usage: node vendure_shop.js DATABASE_URL PLAN FACTS
const fs = require("node:fs");
const v = require("@vendure/core");
const { populate } = require("@vendure/core/cli");

const [url, planFile, factsFile] = process.argv.slice(2);
const plan = JSON.parse(fs.readFileSync(planFile));
const samples = "node_modules/@vendure/create/assets";

const databases = {
  postgresql: { type: "postgres", url },
  mysql: { type: "mariadb", url },
  sqlite: { type: "sqljs", location: url.replace("sqlite:///", "") },
};
const config = {
  apiOptions: { hostname: "127.0.0.1", port: 0 },
  authOptions: { requireVerification: false },
  dbConnectionOptions: { ...databases[url.split(":")[0]], synchronize: true },
  paymentOptions: { paymentMethodHandlers: [v.dummyPaymentHandler] },
  logger: new v.DefaultLogger({ level: v.LogLevel.Error }),
};

// Vendure returns most failures instead of throwing them.
function checked(result) {
  if (v.isGraphQlErrorResult(result)) throw new Error(JSON.stringify(result));
  return result;
}

async function withSamples() {
  const initial = JSON.parse(fs.readFileSync(`${samples}/initial-data.json`));
  initial.collections.forEach((collection) => (collection.assetPaths = []));
  const start = async () => {
    const app = await v.bootstrap(config);
    await app.get(v.JobQueueService).start();
    return app;
  };
  const app = await populate(start, initial, `${samples}/products.csv`);
  const waiting = { filter: { isSettled: { eq: false } } };
  const { jobQueueStrategy } = app.get(v.ConfigService).jobQueueOptions;
  do
    await new Promise((resolve) => setTimeout(resolve, 1000)); // Jobs fill the collections.
  while ((await jobQueueStrategy.findMany(waiting)).totalItems);
  return app;
}

async function customerOf(app, ctx, { buyer, guest }) {
  const customers = app.get(v.CustomerService);
  const person = { emailAddress: `buyer${buyer}@example.com`, firstName: "A", lastName: "Buyer" };
  const filter = { emailAddress: { eq: person.emailAddress } };
  const [known] = (await customers.findAll(ctx, { filter })).items;
  return known ?? checked(await customers[guest ? "createOrUpdate" : "create"](ctx, person));
}

async function place(app, ctx, wanted, products) {
  const orders = app.get(v.OrderService);
  const { id } = await orders.create(ctx);
  for (const number of wanted.products) {
    const { variants } = products[number];
    checked(await orders.addItemToOrder(ctx, id, variants[wanted.buyer % variants.length].id, 1));
  }
  await orders.addCustomerToOrder(ctx, id, await customerOf(app, ctx, wanted));
  await orders.setShippingAddress(ctx, id, { streetLine1: "1 High Street", countryCode: "GB" });
  const [shipping] = await orders.getEligibleShippingMethods(ctx, id);
  checked(await orders.setShippingMethod(ctx, id, [shipping.id]));
  checked(await orders.transitionToState(ctx, id, "ArrangingPayment"));
  if (wanted.fate === "cart") return;

  const payment = { method: "standard-payment", metadata: {} };
  const connection = app.get(v.TransactionalConnection);
  checked(await connection.withTransaction(ctx, (c) => orders.addPaymentToOrder(c, id, payment)));
  if (wanted.buyer > 5) {
    checked(await orders.settlePayment(ctx, (await orders.getOrderPayments(ctx, id))[0].id));
  }
  if (wanted.fate === "cancelled") checked(await orders.cancelOrder(ctx, { orderId: id }));
  const lines = (await orders.findOne(ctx, id)).lines
    .filter((line) => line.productVariant.productId === products[plan.returned].id)
    .map((line) => ({ orderLineId: line.id, quantity: 1 }));
  if (lines.length) checked(await orders.cancelOrder(ctx, { orderId: id, lines }));
}

async function asTheStorefrontSees(app, ctx, { id }) {
  const service = app.get(v.ProductVariantService);
  const product = await app.get(v.ProductService).findOne(ctx, id);
  const { items } = await service.getVariantsByProductId(ctx, id);
  const levels = await Promise.all(items.map((item) => service.getSaleableStockLevel(ctx, item)));
  const collections = await app.get(v.CollectionService).getCollectionsByProductId(ctx, id, true);
  return {
    id: String(id),
    title: product.name,
    price: Math.min(...items.map((item) => item.listPrice)) / 100,
    on_sale: product.enabled && levels.some((level) => level > 0),
    categories: collections.map((collection) => collection.slug),
  };
}

async function main() {
  const app = await withSamples();
  const context = () => app.get(v.RequestContextService).create({ apiType: "admin" });
  const [catalog, variants] = [app.get(v.ProductService), app.get(v.ProductVariantService)];
  const all = await catalog.findAll(await context(), { sort: { id: "ASC" } }, ["variants"]);
  // Every third product, so that they come from all collections.
  const products = all.items.filter((_, index) => index % 3 === 0).slice(0, plan.products);
  for (const wanted of plan.orders) await place(app, await context(), wanted, products);

  const change = async (number, fields) =>
    variants.update(
      await context(),
      products[number].variants.map(({ id }) => ({ id, ...fields })),
    );
  await change(plan.sold_out, {
    stockOnHand: 1,
    trackInventory: "TRUE",
    useGlobalOutOfStockThreshold: false,
    outOfStockThreshold: 1,
  });
  await change(plan.untracked, { stockOnHand: 0, trackInventory: "FALSE" });
  await catalog.update(await context(), { id: products[plan.unpublished].id, enabled: false });

  const ctx = await context();
  const customers = (await app.get(v.CustomerService).findAll(ctx, {}, ["user"])).items;
  const facts = {
    version: v.VENDURE_VERSION,
    products: await Promise.all(products.map((product) => asTheStorefrontSees(app, ctx, product))),
    users: customers.filter(({ user }) => user).map(({ id }) => String(id)),
  };
  fs.writeFileSync(factsFile, JSON.stringify(facts));
  if (url.startsWith("sqlite")) {
    await app.get(v.TransactionalConnection).rawConnection.sqljsManager.saveDatabase();
  }
  await app.close();
}

main().then(() => process.exit(0));
