-- django-oscar
-- product_id is Product.id (the parent's, for a variant), and user_id is User.id.
-- An order that is "Pending" counts as a sale, since Oscar's checkout takes payment first.

-- query: order_order order_line catalogue_product
SELECT o.id AS order_id,
    o.user_id AS customer_id,
    o.guest_email AS email,
    o.date_placed AS ordered_at_utc, -- With USE_TZ = False and no PostgreSQL, call it ordered_at.
    -- Each shop chooses its own statuses. These are those of Oscar's sample shop.
    CASE WHEN o.status IN ('', 'Pending', 'Being processed', 'Complete') THEN 'paid'
        ELSE o.status END AS status,
    CASE WHEN l.status IN ('', 'Pending', 'Being processed', 'Complete', 'Shipped') THEN 'paid'
        ELSE l.status END AS item_status,
    COALESCE(p.parent_id, p.id) AS product_id,
    l.quantity,
    l.line_price_incl_tax AS line_total
FROM order_order o
JOIN order_line l ON l.order_id = o.id
JOIN catalogue_product p ON p.id = l.product_id

-- catalog_query: catalogue_product catalogue_category partner_stockrecord
WITH RECURSIVE categories (id, path, depth, full_name) AS (
    SELECT id, path, depth, CONCAT(name, '') FROM catalogue_category WHERE depth = 1 AND is_public
    UNION ALL
    SELECT c.id, c.path, c.depth, CONCAT(above.full_name, ' > ', c.name)
    FROM categories above
    JOIN catalogue_category c
        ON c.depth = above.depth + 1 AND SUBSTR(c.path, 1, LENGTH(above.path)) = above.path
    WHERE c.is_public
),
stock AS ( -- Oscar's default strategy sells from a product's first stock record.
    SELECT product_id, price, COALESCE(num_in_stock, 0) - COALESCE(num_allocated, 0) AS unallocated
    FROM partner_stockrecord
    WHERE id IN (SELECT MIN(id) FROM partner_stockrecord GROUP BY product_id)
)
SELECT item.id AS product_id,
    item.parent_id,
    product.title,
    categories.full_name AS category,
    stock.price,
    item.is_public AND product.is_public AS published,
    CASE WHEN stock.price IS NULL THEN 0 WHEN class.track_stock THEN stock.unallocated END AS stock,
    product.date_created AS added_at
FROM catalogue_product item
JOIN catalogue_product product ON product.id = COALESCE(item.parent_id, item.id)
JOIN catalogue_productclass class ON class.id = product.product_class_id
LEFT JOIN stock ON stock.product_id = item.id
LEFT JOIN catalogue_productcategory link ON link.product_id = product.id
LEFT JOIN categories ON categories.id = link.category_id
WHERE item.structure <> 'parent'
