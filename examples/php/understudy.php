<?php
// A storefront's client for PHP 8, with no extension or package. Copy this file.

final class Understudy
{
    private const HIDDEN = ['source' => 'presentation_fallback', 'title' => '', 'items' => []];
    private const MISTAKES = ['invalid_argument', 'failed_precondition', 'unauthenticated', 'permission_denied', 'unimplemented'];

    public function __construct(private string $url, private string $token = '', private int $timeoutMs = 150)
    {
        $this->url = rtrim($url, '/');
    }

    /** One answer for each widget, under its key. With no items, hide it. */
    public function page(array $widgets, array $shopper = []): array
    {
        // An array with gaps in its keys, as from array_unique, would not be a list in JSON.
        $asList = fn ($value) => is_array($value) ? array_values($value) : $value;
        $request = ['widgets' => array_map(fn ($widget) => (object) array_map($asList, $widget), $asList($widgets))] + $shopper;
        $answers = $this->call('BatchRecommend', $request, $this->timeoutMs)['widgets'] ?? [];
        $complete = fn ($answer) => $answer + self::HIDDEN;
        return array_combine(array_keys($widgets), array_map($complete, array_pad($answers, count($widgets), [])));
    }

    /** Whether they are known to be stored. After false, sending them again is safe. */
    public function recordEvents(array $events, array $shopper = [], int $timeoutMs = 1000): bool
    {
        unset($shopper['locale']);
        return $this->call('RecordEvents', ['events' => array_values($events)] + $shopper, $timeoutMs) !== null;
    }

    /** Whether the changes are known to be stored. After false, sending them again is safe. */
    public function updateProducts(array $products, string $store = '', int $timeoutMs = 5000): bool
    {
        $asList = fn ($value) => is_array($value) ? array_values($value) : $value;
        $products = array_map(fn ($product) => (object) array_map($asList, $product), $asList($products));
        return $this->call('UpdateProducts', ['products' => $products, 'store' => $store], $timeoutMs) !== null;
    }

    /** Null in an outage. A mistake in the request or the token throws. */
    private function call(string $method, array $request, int $timeoutMs): ?array
    {
        $headers = ['Content-Type: application/json', "Connect-Timeout-Ms: $timeoutMs"];
        if ($this->token !== '') {
            $headers[] = "Authorization: Bearer $this->token";
        }
        $context = stream_context_create(['http' => [
            'method' => 'POST',
            'header' => $headers,
            'content' => json_encode($request, JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE),
            'timeout' => $timeoutMs / 1000,
            'ignore_errors' => true,
            'follow_location' => false,
        ]]);
        $body = @file_get_contents("$this->url/understudy.v1.RecommendationService/$method", false, $context);
        $reply = json_decode($body ?: 'null', true);
        if (is_array($reply) && !isset($reply['code'])) {
            return $reply;
        }
        if (in_array($reply['code'] ?? null, self::MISTAKES, true)) {
            throw new InvalidArgumentException("Understudy refused $method: {$reply['message']}");
        }
        error_log("Understudy did not answer $method: " . ($reply['code'] ?? 'no reply'));
        return null;
    }
}
