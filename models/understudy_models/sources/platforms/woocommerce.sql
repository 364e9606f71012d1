-- WooCommerce
-- product_id is the product's post ID (the parent's, for a variation), and user_id is the WordPress user's ID.
-- These queries follow the published schema, and were never run against a real WooCommerce.

-- query: {prefix}wc_orders {prefix}woocommerce_order_items {prefix}posts
WITH storage AS ( -- The orders table can exist, and be out of date, while orders are kept as posts.
    SELECT COUNT(*) > 0 AS in_posts FROM {prefix}options
    WHERE option_name = 'woocommerce_custom_orders_table_enabled' AND option_value = 'no'
),
orders AS (
    SELECT id, customer_id, billing_email AS email, date_created_gmt AS placed, status
    FROM {prefix}wc_orders, storage WHERE type = 'shop_order' AND NOT in_posts
    UNION ALL
    SELECT ID,
        (SELECT MAX(meta_value) FROM {prefix}postmeta WHERE post_id = ID AND meta_key = '_customer_user'),
        (SELECT MAX(meta_value) FROM {prefix}postmeta WHERE post_id = ID AND meta_key = '_billing_email'),
        post_date_gmt, post_status
    FROM {prefix}posts, storage WHERE post_type = 'shop_order' AND in_posts
),
items AS (
    SELECT i.order_item_id AS id, i.order_id,
        MAX(CASE meta_key WHEN '_product_id' THEN meta_value END) AS product_id,
        MAX(CASE meta_key WHEN '_qty' THEN meta_value + 0 END) AS quantity,
        MAX(CASE meta_key WHEN '_line_total' THEN meta_value END) AS line_total,
        MAX(CASE meta_key WHEN '_refunded_item_id' THEN meta_value + 0 END) AS refunds
    FROM {prefix}woocommerce_order_items i
    JOIN {prefix}woocommerce_order_itemmeta m ON m.order_item_id = i.order_item_id
    WHERE i.order_item_type = 'line_item'
    GROUP BY i.order_item_id, i.order_id
),
refunded AS (SELECT refunds AS id, SUM(ABS(quantity)) AS quantity FROM items GROUP BY refunds)
SELECT o.id AS order_id,
    o.customer_id,
    o.email,
    o.placed AS ordered_at_utc,
    CASE WHEN o.status IN ('wc-processing', 'wc-completed') THEN 'paid'
        WHEN o.status IN ('wc-pending', 'wc-on-hold', 'wc-failed') THEN 'unpaid'
        WHEN o.status IN ('wc-cancelled', 'wc-refunded') THEN 'cancelled'
        ELSE o.status END AS status,
    i.product_id,
    i.quantity,
    refunded.quantity AS refunded_quantity,
    i.line_total
FROM orders o
JOIN items i ON i.order_id = o.id
LEFT JOIN refunded ON refunded.id = i.id
WHERE i.product_id <> '0' AND o.status NOT IN ('trash', 'auto-draft', 'wc-checkout-draft')

-- query: {prefix}wc_order_stats {prefix}wc_order_product_lookup {prefix}wc_customer_lookup
-- The tables of WooCommerce Analytics, which need its historical data to have been imported.
SELECT o.order_id,
    c.user_id AS customer_id, -- The orders' own customer_id is not the WordPress user.
    c.email,
    o.date_created_gmt AS ordered_at_utc,
    CASE WHEN o.status IN ('wc-processing', 'wc-completed') THEN 'paid'
        WHEN o.status IN ('wc-pending', 'wc-on-hold', 'wc-failed') THEN 'unpaid'
        WHEN o.status IN ('wc-cancelled', 'wc-refunded') THEN 'cancelled'
        ELSE o.status END AS status,
    l.product_id,
    SUM(l.product_qty) AS quantity, -- A refund is an order of its own, with negative quantities.
    SUM(l.product_net_revenue) AS line_total
FROM {prefix}wc_order_product_lookup l
JOIN {prefix}wc_order_stats own ON own.order_id = l.order_id
JOIN {prefix}wc_order_stats o ON o.order_id = CASE
    WHEN l.product_qty <= 0 AND own.parent_id > 0 THEN own.parent_id ELSE own.order_id END
LEFT JOIN {prefix}wc_customer_lookup c ON c.customer_id = o.customer_id
WHERE l.product_id > 0 AND o.status NOT IN ('wc-trash', 'wc-auto-draft', 'wc-checkout-draft')
GROUP BY o.order_id, c.user_id, c.email, o.date_created_gmt, o.status, l.product_id

-- catalog_query: {prefix}wc_product_meta_lookup {prefix}posts {prefix}term_relationships
WITH RECURSIVE terms (product_id, taxonomy, term_id, parent) AS ( -- With the terms above them.
    SELECT r.object_id, t.taxonomy, t.term_id, t.parent
    FROM {prefix}term_relationships r
    JOIN {prefix}term_taxonomy t ON t.term_taxonomy_id = r.term_taxonomy_id
    WHERE t.taxonomy IN ('product_cat', 'product_visibility')
    UNION
    SELECT terms.product_id, t.taxonomy, t.term_id, t.parent
    FROM terms JOIN {prefix}term_taxonomy t ON t.term_id = terms.parent
),
slugs AS (SELECT product_id, taxonomy, slug FROM terms JOIN {prefix}terms USING (term_id))
SELECT item.ID AS product_id,
    NULLIF(product.ID, item.ID) AS parent_id,
    REPLACE(product.post_title, '&amp;', '&') AS title,
    category.slug AS category,
    stock.min_price AS price,
    item.post_status = 'publish' AND product.post_status = 'publish'
        AND hidden.slug IS NULL AS published,
    stock.stock_status <> 'outofstock' AS in_stock,
    product.post_date AS added_at
FROM {prefix}posts item
JOIN {prefix}posts product
    ON product.ID = CASE item.post_type WHEN 'product' THEN item.ID ELSE item.post_parent END
JOIN {prefix}wc_product_meta_lookup stock ON stock.product_id = item.ID
LEFT JOIN slugs category ON category.product_id = product.ID AND category.taxonomy = 'product_cat'
LEFT JOIN slugs hidden ON hidden.product_id = product.ID AND hidden.slug = 'exclude-from-catalog'
WHERE item.post_type IN ('product', 'product_variation')
