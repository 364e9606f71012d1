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

/** Understudy answers with ids. A real shop looks their names up in its database. */
function name_of(string $product): string
{
    static $names;
    $names ??= json_decode(file_get_contents(__DIR__ . '/products.json'), true);
    return $names[$product] ?? $product;
}

session_start(['cookie_httponly' => true, 'cookie_samesite' => 'Lax', 'use_strict_mode' => true]);
// A real shop checks a password here. An empty user signs out.
if (isset($_POST['user']) && ($user = given($_POST, 'user')) !== ($_SESSION['user'] ?? '')) {
    if (($_SESSION['user'] ?? '') !== '') {
        $_SESSION = []; // The next person at this browser is a new visitor.
    }
    session_regenerate_id(true);
    $_SESSION['user'] = $user;
}
$_SESSION += ['visitor' => bin2hex(random_bytes(16)), 'user' => '', 'cart' => []];
$shopper = ['visitor_id' => $_SESSION['visitor'], 'user_id' => $_SESSION['user']];

$events = [];
register_shutdown_function(function () use ($understudy, $shopper, &$events) {
    session_write_close(); // Or the shopper's next page would wait for the session's lock.
    if (function_exists('fastcgi_finish_request')) {
        fastcgi_finish_request(); // Under PHP-FPM, the shopper does not wait for the events.
    }
    if ($events) {
        $understudy->recordEvents($events, $shopper);
    }
});

if ($_SERVER['REQUEST_METHOD'] === 'POST') {
    if (($added = given($_POST, 'add')) !== '') {
        $_SESSION['cart'] = array_slice(array_unique([...$_SESSION['cart'], $added]), -100);
        $events[] = ['type' => 'EVENT_TYPE_CART_ADD', 'product_id' => $added];
    }
    // After a redirect, neither a reload nor Back sends the form again.
    header('Location: ' . ($added !== '' ? './?cart' : './'), true, 303);
    exit;
}

if (($product = given($_GET, 'product')) !== '') {
    $heading = name_of($product);
    $from = given($_GET, 'from');
    $events[] = ['type' => $from ? 'EVENT_TYPE_CLICK' : 'EVENT_TYPE_VIEW', 'product_id' => $product, 'request_id' => $from];
    $widgets = [
        ['placement' => 'related', 'product_ids' => [$product]],
        ['placement' => 'also_viewed', 'product_ids' => [$product]],
        ['placement' => 'similar', 'product_ids' => [$product]],
    ];
} elseif (isset($_GET['cart'])) {
    $heading = 'Cart: ' . (implode('; ', array_map('name_of', $_SESSION['cart'])) ?: 'empty');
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
  <?php if ($shopper['user_id'] === ''): ?>
  <input name="user" placeholder="ines-244" aria-label="Shopper" maxlength="80" required>
  <button>Sign in</button>
  <?php else: ?>
  <?= h($shopper['user_id']) ?> <button name="user" value="">Sign out</button>
  <?php endif ?>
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
    <a href="?<?= h(http_build_query(['product' => $item['productId'], 'from' => $shelf['requestId']])) ?>"><?= h(name_of($item['productId'])) ?></a>
    <?= empty($item['promoted']) ? '' : '(promoted)' ?>
  </li>
  <?php endforeach ?>
</ul>
<?php endforeach ?>
<footer>The end of the page.</footer>
