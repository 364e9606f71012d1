-- Invented rows, in those columns of WooCommerce's published schema that the queries read.
CREATE TABLE shop_options (option_name varchar(191), option_value longtext);
INSERT INTO shop_options VALUES ('woocommerce_custom_orders_table_enabled', 'yes');

CREATE TABLE shop_posts (ID bigint unsigned PRIMARY KEY, post_title text, post_status varchar(20),
    post_type varchar(20), post_parent bigint unsigned,
    post_date datetime DEFAULT '2026-03-14 19:00', post_date_gmt datetime DEFAULT '2026-03-14 10:00');
INSERT INTO shop_posts (ID, post_title, post_status, post_type, post_parent) VALUES
    (1, 'Cup &amp; saucer', 'publish', 'product', 0), (11, 'Blue', 'publish', 'product_variation', 1),
    (2, 'On back-order', 'publish', 'product', 0), (3, 'Sold out', 'publish', 'product', 0),
    (4, 'Draft', 'draft', 'product', 0), (5, 'Hidden', 'publish', 'product', 0),
    (6, 'Never kept', 'publish', 'product', 0);
CREATE TABLE shop_wc_product_meta_lookup (product_id bigint, min_price decimal(19, 4),
    stock_status varchar(100));
INSERT INTO shop_wc_product_meta_lookup VALUES (1, 9, 'instock'), (11, 9, 'instock'),
    (2, 5, 'onbackorder'), (3, 5, 'outofstock'), (4, 5, 'instock'), (5, 5, 'instock'), (6, 5, 'instock');
CREATE TABLE shop_terms (term_id bigint unsigned, slug varchar(200));
INSERT INTO shop_terms VALUES (1, 'home'), (2, 'cups'), (3, 'exclude-from-catalog');
CREATE TABLE shop_term_taxonomy (term_taxonomy_id bigint unsigned, term_id bigint unsigned,
    taxonomy varchar(32), parent bigint unsigned);
INSERT INTO shop_term_taxonomy VALUES (21, 1, 'product_cat', 0), (22, 2, 'product_cat', 1),
    (23, 3, 'product_visibility', 0);
CREATE TABLE shop_term_relationships (object_id bigint unsigned, term_taxonomy_id bigint unsigned);
INSERT INTO shop_term_relationships VALUES (1, 22), (5, 23);

CREATE TABLE shop_wc_orders (id bigint unsigned, status varchar(20), type varchar(20),
    customer_id bigint unsigned, billing_email varchar(320), parent_order_id bigint unsigned,
    date_created_gmt datetime DEFAULT '2026-03-14 10:00');
INSERT INTO shop_wc_orders (id, status, type, customer_id, billing_email, parent_order_id) VALUES
    (101, 'wc-completed', 'shop_order', 7, 'a@example.com', 0),
    (102, 'wc-processing', 'shop_order', 0, 'b@example.com', 0),
    (103, 'wc-processing', 'shop_order', 0, 'c@example.com', 0),
    (104, 'wc-cancelled', 'shop_order', 8, 'd@example.com', 0),
    (105, 'wc-pending', 'shop_order', 8, 'd@example.com', 0),
    (106, 'trash', 'shop_order', 8, 'd@example.com', 0),
    (107, 'wc-completed', 'shop_order_refund', NULL, NULL, 101);
CREATE TABLE line (id int, order_id int, product int, quantity int, refunds int);
INSERT INTO line VALUES (1, 101, 1, 1, NULL), (2, 102, 1, 1, NULL), (3, 103, 1, 2, NULL),
    (4, 101, 2, 1, NULL), (5, 101, 3, 1, NULL), (6, 101, 4, 1, NULL), (7, 101, 5, 1, NULL),
    (8, 101, 6, 1, NULL), (9, 104, 6, 1, NULL), (10, 105, 6, 1, NULL), (11, 106, 6, 1, NULL),
    (12, 107, 6, -1, 8);

-- The same orders, in each of the forms that WooCommerce keeps.
CREATE TABLE shop_woocommerce_order_items
    SELECT id AS order_item_id, 'line_item' AS order_item_type, order_id FROM line;
CREATE TABLE shop_woocommerce_order_itemmeta (order_item_id bigint unsigned, meta_key varchar(255),
    meta_value longtext);
INSERT INTO shop_woocommerce_order_itemmeta SELECT id, '_product_id', product FROM line
    UNION SELECT id, '_qty', quantity FROM line
    UNION SELECT id, '_line_total', 5 * quantity FROM line
    UNION SELECT id, '_refunded_item_id', refunds FROM line WHERE refunds IS NOT NULL;
INSERT INTO shop_posts (ID, post_status, post_type, post_parent)
    SELECT id, 'wc-completed', type, parent_order_id FROM shop_wc_orders;
CREATE TABLE shop_postmeta (post_id bigint unsigned, meta_key varchar(255), meta_value longtext);
INSERT INTO shop_postmeta SELECT id, '_customer_user', customer_id FROM shop_wc_orders
    UNION SELECT id, '_billing_email', billing_email FROM shop_wc_orders;
CREATE TABLE shop_wc_customer_lookup (customer_id bigint unsigned, user_id bigint unsigned,
    email varchar(100));
INSERT INTO shop_wc_customer_lookup VALUES (1, 7, 'a@example.com'), (2, NULL, 'b@example.com'),
    (3, NULL, 'c@example.com'), (4, 8, 'd@example.com');
CREATE TABLE shop_wc_order_stats
    SELECT id AS order_id, parent_order_id AS parent_id, date_created_gmt,
        REPLACE(status, 'trash', 'wc-trash') AS status, COALESCE(c.customer_id, 0) AS customer_id
    FROM shop_wc_orders LEFT JOIN shop_wc_customer_lookup c ON c.email = billing_email;
CREATE TABLE shop_wc_order_product_lookup
    SELECT order_id, product AS product_id, quantity AS product_qty, 5 * quantity AS product_net_revenue
    FROM line;
DROP TABLE line;
