-- Medusa
-- product_id is the product's id (prod_…), and user_id is the customer's (cus_…).

-- query: order order_item order_line_item order_payment_collection
WITH refunded AS (
    SELECT link.order_id
    FROM order_payment_collection link
    JOIN payment_collection p ON p.id = link.payment_collection_id
    GROUP BY link.order_id
    HAVING SUM(p.refunded_amount) > 0 AND SUM(p.refunded_amount) >= SUM(p.captured_amount)
)
SELECT o.id AS order_id,
    o.customer_id,
    o.created_at AS ordered_at,
    CASE WHEN o.canceled_at IS NOT NULL THEN 'cancelled' -- Also once it has been archived.
        WHEN refunded.order_id IS NOT NULL THEN 'refunded'
        -- An order is pending from checkout until somebody marks it as completed.
        WHEN o.status IN ('pending', 'completed', 'archived') THEN 'paid'
        WHEN o.status = 'requires_action' THEN 'unpaid'
        ELSE o.status::text END AS status,
    l.product_id,
    i.quantity - i.return_received_quantity - i.return_dismissed_quantity AS quantity,
    l.unit_price AS price
FROM "order" o
JOIN order_item i ON i.order_id = o.id AND i.version = o.version -- Each edit adds a version.
JOIN order_line_item l ON l.id = i.item_id
LEFT JOIN refunded ON refunded.order_id = o.id
WHERE NOT o.is_draft_order AND o.deleted_at IS NULL AND i.deleted_at IS NULL
    AND l.product_id IS NOT NULL -- Custom lines have no product.

-- catalog_query: product product_variant product_variant_price_set inventory_level
WITH categories AS ( -- With those above them.
    SELECT DISTINCT link.product_id, above.handle
    FROM product_category_product link
    JOIN product_category c ON c.id = link.product_category_id AND c.deleted_at IS NULL
    JOIN product_category above ON above.id = ANY (string_to_array(c.mpath, '.'))
    WHERE above.is_active AND NOT above.is_internal
),
prices AS ( -- In the default currency, and only those that hold for every shopper and region.
    SELECT link.variant_id,
        MIN(p.amount) FILTER (WHERE list.id IS NULL) AS regular,
        MIN(p.amount) FILTER (WHERE list.type = 'sale') AS sale,
        MIN(p.amount) FILTER (WHERE list.type = 'override') AS override
    FROM product_variant_price_set link
    JOIN price p ON p.price_set_id = link.price_set_id AND p.deleted_at IS NULL
    LEFT JOIN price_list list ON list.id = p.price_list_id
    WHERE link.deleted_at IS NULL AND p.rules_count = 0 AND COALESCE(p.min_quantity, 1) <= 1
        AND p.currency_code IN
            (SELECT currency_code FROM store_currency WHERE is_default AND deleted_at IS NULL)
        AND (list.id IS NULL OR list.status = 'active' AND COALESCE(list.rules_count, 0) = 0
            AND now() BETWEEN COALESCE(list.starts_at, now()) AND COALESCE(list.ends_at, now()))
    GROUP BY link.variant_id
),
levels AS ( -- At the locations that serve a sales channel.
    SELECT inventory_item_id, SUM(stocked_quantity - reserved_quantity) AS unreserved
    FROM inventory_level
    WHERE deleted_at IS NULL AND location_id IN
        (SELECT stock_location_id FROM sales_channel_stock_location WHERE deleted_at IS NULL)
    GROUP BY inventory_item_id
),
stock AS ( -- A kit is limited by its scarcest part.
    SELECT variant_id, MIN(FLOOR(COALESCE(unreserved, 0) / required_quantity)) AS units
    FROM product_variant_inventory_item LEFT JOIN levels USING (inventory_item_id)
    WHERE deleted_at IS NULL
    GROUP BY variant_id
)
SELECT v.id AS product_id,
    p.id AS parent_id,
    p.title,
    categories.handle AS category,
    LEAST(COALESCE(prices.override, prices.regular), prices.sale) AS price,
    p.status = 'published' AND p.deleted_at IS NULL AND v.deleted_at IS NULL AND p.id IN
        (SELECT product_id FROM product_sales_channel WHERE deleted_at IS NULL) AS published,
    CASE WHEN v.manage_inventory AND NOT v.allow_backorder THEN COALESCE(stock.units, 0) END AS stock,
    p.created_at AS added_at
FROM product_variant v
JOIN product p ON p.id = v.product_id
LEFT JOIN categories ON categories.product_id = p.id
LEFT JOIN prices ON prices.variant_id = v.id
LEFT JOIN stock ON stock.variant_id = v.id
