<?php
// A home, product and cart page. With `understudy up` running:
//   php -S 127.0.0.1:8000 -t examples/php

require __DIR__ . '/understudy.php';

$understudy = new Understudy(
    getenv('UNDERSTUDY_URL') ?: 'http://127.0.0.1:8080',
    getenv('UNDERSTUDY_TOKEN') ?: '',
    (int) (getenv('UNDERSTUDY_TIMEOUT_MS') ?: 150),
);

/** Understudy refuses ids of over 256 bytes, and a link can hold anything. */
function given(array $from, string $name): string
{
    $value = $from[$name] ?? '';
    return is_string($value) && strlen($value) <= 80 ? $value : '';
}

function h(string $text): string
{
    return htmlspecialchars($text, ENT_QUOTES | ENT_SUBSTITUTE);
}

session_start(['cookie_httponly' => true, 'cookie_samesite' => 'Lax']);
if (isset($_POST['user'])) { // A real shop checks a password here.
    if (!empty($_SESSION['user'])) {
        $_SESSION = []; // The next person at this browser is a new visitor.
    }
    $_SESSION['user'] = given($_POST, 'user');
}
$_SESSION += ['visitor' => bin2hex(random_bytes(16)), 'user' => '', 'cart' => []];
$shopper = ['visitor_id' => $_SESSION['visitor'], 'user_id' => $_SESSION['user']];

$events = [];
if (($added = given($_POST, 'add')) !== '') {
    $_SESSION['cart'] = array_slice(array_unique([...$_SESSION['cart'], $added]), -100);
    $events[] = ['type' => 'EVENT_TYPE_CART_ADD', 'product_id' => $added];
}
if (($product = given($_GET, 'product')) !== '') {
    $heading = $product;
    $from = given($_GET, 'from');
    $events[] = ['type' => $from ? 'EVENT_TYPE_CLICK' : 'EVENT_TYPE_VIEW', 'product_id' => $product, 'request_id' => $from];
    $widgets = [
        ['placement' => 'related', 'product_ids' => [$product]],
        ['placement' => 'similar', 'product_ids' => [$product]],
    ];
} elseif (isset($_GET['cart'])) {
    $heading = 'Cart: ' . (implode(', ', $_SESSION['cart']) ?: 'empty');
    $widgets = [['placement' => 'related', 'product_ids' => $_SESSION['cart']]];
} else {
    $heading = 'Home';
    $widgets = [['placement' => 'recently_viewed'], ['placement' => 'for_you'], ['placement' => 'buy_again']];
}
session_write_close();

$everyWidget = ['count' => 4, 'allow_promoted' => true];
$shelves = $understudy->page(array_map(fn ($widget) => $widget + $everyWidget, $widgets), $shopper);
?>
<!doctype html>
<meta charset="utf-8">
<title><?= h($heading) ?></title>
<form method="post" action="?">
  <a href="?">Home</a> <a href="?cart">Cart</a>
  <input name="user" value="<?= h($shopper['user_id']) ?>" placeholder="ines-244" aria-label="Shopper">
  <button>Sign in</button>
</form>
<h1><?= h($heading) ?></h1>
<?php if ($product !== ''): ?>
<form method="post" action="?cart"><button name="add" value="<?= h($product) ?>">Add to cart</button></form>
<?php endif ?>
<?php foreach (array_filter($shelves, fn ($shelf) => $shelf['items']) as $shelf): ?>
<h2><?= h($shelf['title']) ?></h2>
<ul>
  <?php foreach ($shelf['items'] as $item): ?>
  <li>
    <a href="?<?= h(http_build_query(['product' => $item['productId'], 'from' => $shelf['requestId']])) ?>"><?= h($item['productId']) ?></a>
    <?= empty($item['promoted']) ? '' : '(promoted)' ?>
  </li>
  <?php endforeach ?>
</ul>
<?php endforeach ?>
<footer>The end of the page.</footer>
<?php
if (function_exists('fastcgi_finish_request')) {
    fastcgi_finish_request(); // The shopper need not wait for the events.
}
if ($events) {
    $understudy->recordEvents($events, $shopper);
}
