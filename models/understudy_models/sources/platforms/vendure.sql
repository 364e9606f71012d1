-- Vendure
-- product_id is Product.id (variant-5 names ProductVariant 5), and user_id is Customer.id.

-- query: order order_line product_variant order_channels_channel
SELECT o.id AS order_id,
    o."customerId" AS customer_id,
    o."orderPlacedAt" AS ordered_at_utc, -- Vendure's server is taken to run in UTC.
    CASE WHEN o.state IN ('PaymentAuthorized', 'PaymentSettled', 'PartiallyShipped', 'Shipped',
            'PartiallyDelivered', 'Delivered', 'Modifying', 'ArrangingAdditionalPayment') THEN 'paid'
        ELSE o.state END AS status,
    v."productId" AS product_id,
    l.quantity, -- Vendure takes cancelled items off it.
    ROUND(l."listPrice" / 100.0, 2) AS price
FROM "order" o
JOIN order_line l ON l."orderId" = o.id
JOIN product_variant v ON v.id = l."productVariantId"
WHERE o."orderPlacedAt" IS NOT NULL -- The others are carts.
    AND o.type <> 'Seller' -- A marketplace repeats each order's lines for its sellers.

-- catalog_query: product product_variant product_variant_price stock_level
WITH shop AS ( -- Names and prices are those of this channel, in its default language and currency.
    SELECT id, "defaultLanguageCode" AS language_code, "defaultCurrencyCode" AS currency
    FROM channel WHERE code = '__default_channel__'
),
categories AS (
    SELECT link."productVariantId" AS variant_id, t.slug
    FROM collection_product_variants_product_variant link
    JOIN collection c ON c.id = link."collectionId" AND NOT c."isPrivate"
    JOIN collection_translation t ON t."baseId" = c.id
    JOIN shop ON shop.language_code = t."languageCode"
),
stock AS (
    SELECT "productVariantId" AS variant_id, SUM("stockOnHand" - "stockAllocated") AS unallocated
    FROM stock_level GROUP BY "productVariantId"
)
SELECT CONCAT('variant-', v.id) AS product_id, -- Variants and products are both numbered from 1.
    p.id AS parent_id,
    t.name AS title,
    categories.slug AS category,
    ROUND(price.price / 100.0, 2) AS price, -- With tax only if the channel's prices include it.
    p.enabled AND v.enabled AND p."deletedAt" IS NULL AND v."deletedAt" IS NULL
        AND price.id IS NOT NULL AS published,
    CASE WHEN v."trackInventory" = 'TRUE' OR (v."trackInventory" = 'INHERIT' AND g."trackInventory")
        THEN COALESCE(stock.unallocated, 0) - CASE WHEN v."useGlobalOutOfStockThreshold"
            THEN g."outOfStockThreshold" ELSE v."outOfStockThreshold" END
    END AS stock,
    p."createdAt" AS added_at
FROM product_variant v
JOIN product p ON p.id = v."productId"
CROSS JOIN shop
CROSS JOIN global_settings g
LEFT JOIN product_translation t ON t."baseId" = p.id AND t."languageCode" = shop.language_code
LEFT JOIN product_variant_price price
    ON price."variantId" = v.id AND price."channelId" = shop.id AND price."currencyCode" = shop.currency
LEFT JOIN categories ON categories.variant_id = v.id
LEFT JOIN stock ON stock.variant_id = v.id
