from pathlib import Path

import oscar
from oscar.defaults import *  # noqa: F403

# The two settings for Understudy: the gateway's address, and the app that calls it.
UNDERSTUDY = {"target": "127.0.0.1:50051"}
INSTALLED_APPS = ["recommendations", *oscar.INSTALLED_APPS, "sorl.thumbnail"]

DEBUG, SECRET_KEY, SITE_ID = True, "only for a laptop", 1
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
ROOT_URLCONF, STATIC_URL = "shop.urls", "/static/"
MEDIA_ROOT, MEDIA_URL = Path(__file__).parents[1] / "media", "/media/"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": Path(__file__).parents[1] / "shop.db",
        "ATOMIC_REQUESTS": True,
    }
}
HAYSTACK_CONNECTIONS = {"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}}
AUTHENTICATION_BACKENDS = ["oscar.apps.customer.auth_backends.EmailBackend"]
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "oscar.apps.basket.middleware.BasketMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "oscar.apps.search.context_processors.search_form",
                "oscar.core.context_processors.metadata",
            ]
        },
    }
]
