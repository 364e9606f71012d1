<?php
// A storefront's client for PHP 8, with no extension or package. Copy this file.

final class Understudy
{
    private const HIDDEN = ['source' => 'presentation_fallback', 'title' => '', 'items' => []];
    private const MISTAKES = ['invalid_argument', 'failed_precondition', 'unauthenticated', 'permission_denied'];

    public function __construct(private string $url, private string $token = '', private int $timeoutMs = 150)
    {
    }

    /** One answer for each widget. With no items, hide it. */
    public function page(array $widgets, array $shopper = []): array
    {
        $request = ['widgets' => array_map(fn ($widget) => (object) $widget, $widgets)] + $shopper;
        $answers = $this->call('BatchRecommend', $request, $this->timeoutMs)['widgets'] ?? [];
        return array_map(fn ($n) => ($answers[$n] ?? []) + self::HIDDEN, array_keys($widgets));
    }

    /** Whether they are known to be stored. After false, sending them again is safe. */
    public function recordEvents(array $events, array $shopper = [], int $timeoutMs = 1000): bool
    {
        return $this->call('RecordEvents', ['events' => $events] + $shopper, $timeoutMs) !== null;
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
