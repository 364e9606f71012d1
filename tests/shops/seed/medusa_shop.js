// Fills a migrated Medusa and carries out the plan.
// Usage: medusa exec ./medusa_shop.js PLAN FACTS
// Medusa's packages hold only two sample products, in the admin's import template. The others
// are made here in the same form.
const fs = require("node:fs");
const flows = require("@medusajs/medusa/core-flows");
const {
  CSVNormalizer,
  getVariantAvailability,
  QueryContext,
} = require("@medusajs/framework/utils");
const { parse } = require("csv-parse/sync");

const template =
  "node_modules/@medusajs/dashboard/src/routes/products/product-import/helpers/import-template.ts";
const address = { first_name: "A", last_name: "Buyer", address_1: "1 Ring", country_code: "de" };
let run; // Runs one of Medusa's workflows.
let find; // Reads records through Medusa's query service.

function sampleProducts(count) {
  const rows = parse(fs.readFileSync(template, "utf8").split("`")[1], { columns: true });
  const normalizer = new CSVNormalizer(rows.map((row, n) => CSVNormalizer.preProcess(row, n + 1)));
  const products = Object.values(normalizer.proccess().toCreate).reverse();
  while (products.length < count) {
    const number = products.length;
    const sizes = ["S", "M", "L"].slice(0, 1 + (number % 3));
    products.push({
      title: `Product ${number}`,
      status: "published",
      options: [{ title: "Size", values: sizes }],
      variants: sizes.map((size, n) => ({
        title: size,
        options: { Size: size },
        manage_inventory: true,
        prices: [
          { currency_code: "eur", amount: 9.5 + number + n },
          { currency_code: "usd", amount: 1 },
        ],
      })),
    });
  }
  return products;
}

async function openShop(plan) {
  const [store] = await find("store", ["id", "default_sales_channel_id"]);
  const channel = store.default_sales_channel_id;
  const supported_currencies = [
    { currency_code: "eur", is_default: true },
    { currency_code: "usd" },
  ];
  await run("updateStores", { selector: { id: store.id }, update: { supported_currencies } });
  const [region] = await run("createRegions", {
    regions: [
      {
        name: "Europe",
        currency_code: "eur",
        countries: ["de"],
        payment_providers: ["pp_system_default"],
      },
    ],
  });
  const [location] = await run("createStockLocations", { locations: [{ name: "Warehouse" }] });
  await run("linkSalesChannelsToStockLocation", { id: location.id, add: [channel] });
  const category = async (fields) =>
    (
      await run("createProductCategories", { product_categories: [{ is_active: true, ...fields }] })
    )[0];
  const clothes = await category({ name: "Clothes" });
  const categories = [
    await category({ name: "Pants", parent_category_id: clothes.id }),
    await category({ name: "Merch" }),
  ];
  const products = await run("createProducts", {
    products: sampleProducts(plan.products).map((product, number) => ({
      ...product,
      category_ids: [categories[number % 2].id],
      sales_channels: [{ id: channel }],
    })),
  });
  const inventory_levels = (await find("inventory_item", ["id"])).map(({ id }) => ({
    inventory_item_id: id,
    location_id: location.id,
    stocked_quantity: 100,
  }));
  await run("createInventoryLevels", { inventory_levels });
  return { channel, region, location, products };
}

async function place(wanted, shop, plan) {
  const email = `buyer${wanted.buyer}@example.com`;
  let [customer] = await find("customer", ["id"], { filters: { email } });
  if (!customer && !wanted.guest) {
    [customer] = await run("createCustomers", { customersData: [{ email, has_account: true }] });
  }
  const items = wanted.products.map((number) => {
    const { variants } = shop.products[number];
    return {
      variant_id: variants[wanted.buyer % variants.length].id,
      quantity: 1,
      requires_shipping: false,
    };
  });
  const cart = await run("createCart", {
    region_id: shop.region.id,
    sales_channel_id: shop.channel,
    customer_id: wanted.guest ? undefined : customer.id,
    shipping_address: address,
    email,
    items,
  });
  if (wanted.fate === "cart") {
    // An admin's draft is a cart too, but Medusa keeps it among the orders.
    const draft = { region_id: shop.region.id, sales_channel_id: shop.channel, email, items };
    return run("createOrder", { ...draft, status: "draft", is_draft_order: true });
  }
  await run("createPaymentCollectionForCart", { cart_id: cart.id });
  const [{ payment_collection }] = await find("cart", ["payment_collection.id"], {
    filters: { id: cart.id },
  });
  await run("createPaymentSessions", {
    payment_collection_id: payment_collection.id,
    provider_id: "pp_system_default",
  });
  const { id: order_id } = await run("completeCart", { id: cart.id });

  if (wanted.fate === "cancelled" && wanted.guest) {
    // A refund undoes the sale too, though the order stays "pending".
    const [payment] = await find("payment", ["id", "amount"], {
      filters: { payment_collection_id: payment_collection.id },
    });
    await run("capturePayment", { payment_id: payment.id });
    await run("refundPayment", { payment_id: payment.id, amount: payment.amount });
  } else if (wanted.fate === "cancelled") await run("cancelOrder", { order_id });
  else if (wanted.buyer > 5) await run("completeOrder", { orderIds: [order_id] });
  const [order] = await find("order", ["items.*"], { filters: { id: order_id } });
  const returned = order.items.find((item) => item.product_id === shop.products[plan.returned].id);
  if (returned) {
    // An edit makes a second version of all the order's lines.
    await run("beginOrderEditOrder", { order_id });
    await run("orderEditUpdateItemQuantity", {
      order_id,
      items: [{ id: returned.id, quantity: 0 }],
    });
    await run("requestOrderEditRequest", { order_id });
    await run("confirmOrderEditRequest", { order_id });
  }
}

async function asTheStorefrontSees({ id }, shop, query) {
  const fields = [
    "title",
    "status",
    "categories.handle",
    "variants.*",
    "variants.calculated_price.*",
  ];
  const context = { variants: { calculated_price: QueryContext({ currency_code: "eur" }) } };
  const [product] = await find("product", fields, { filters: { id }, context });
  const variant_ids = product.variants.map((variant) => variant.id);
  const stock = await getVariantAvailability(query, {
    variant_ids,
    sales_channel_id: shop.channel,
  });
  const available = (variant) => !variant.manage_inventory || stock[variant.id].availability > 0;
  return {
    id,
    title: product.title,
    price: Math.min(
      ...product.variants.map((variant) => variant.calculated_price.calculated_amount),
    ),
    on_sale: product.status === "published" && product.variants.some(available),
    categories: product.categories.map((category) => category.handle),
  };
}

exports.default = async function ({ container, args: [planFile, factsFile] }) {
  const query = container.resolve("query");
  run = async (name, input) => (await flows[`${name}Workflow`](container).run({ input })).result;
  find = async (entity, fields, more) => (await query.graph({ entity, fields, ...more })).data;
  const plan = JSON.parse(fs.readFileSync(planFile));
  await run("createDefaults");
  const shop = await openShop(plan);
  for (const wanted of plan.orders) await place(wanted, shop, plan);

  const { products } = shop;
  for (const { id: product_id } of [products[plan.sold_out], products[plan.untracked]]) {
    const variants = await find("variant", ["inventory.location_levels.*"], {
      filters: { product_id },
    });
    const updates = variants.map(
      ({
        inventory: [
          {
            location_levels: [level],
          },
        ],
      }) => ({
        inventory_item_id: level.inventory_item_id,
        location_id: level.location_id,
        stocked_quantity: level.reserved_quantity, // All that is left is promised to orders.
      }),
    );
    await run("updateInventoryLevels", { updates });
  }
  await run("updateProductVariants", {
    selector: { product_id: products[plan.untracked].id },
    update: { manage_inventory: false },
  });
  await run("updateProducts", {
    selector: { id: products[plan.unpublished].id },
    update: { status: "draft" },
  });
  const prices = [{ variant_id: products[2].variants[0].id, currency_code: "eur", amount: 5 }];
  await run("createPriceLists", {
    price_lists_data: [{ title: "Sale", description: "", status: "active", prices }],
  });

  const facts = {
    version: JSON.parse(fs.readFileSync("node_modules/@medusajs/medusa/package.json")).version,
    products: await Promise.all(
      products.map((product) => asTheStorefrontSees(product, shop, query)),
    ),
    users: (await find("customer", ["id"], { filters: { has_account: true } })).map(({ id }) => id),
  };
  fs.writeFileSync(factsFile, JSON.stringify(facts));
};
