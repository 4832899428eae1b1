"""Settings for trying the shop on one machine. The servers' addresses come from the environment."""

import os
from urllib.parse import unquote, urlsplit

import pymysql

# Django asks for mysqlclient, which needs a C compiler. PyMySQL stands in for it.
pymysql.install_as_MySQLdb()

_mysql = urlsplit(os.environ["DATABASE_URL"])

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.mysql",
        "HOST": _mysql.hostname,
        "PORT": _mysql.port,
        "USER": unquote(_mysql.username or ""),
        "PASSWORD": unquote(_mysql.password or ""),
        "NAME": _mysql.path.removeprefix("/"),
    }
}

CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": os.environ["REDIS_URL"],
        "TIMEOUT": 30 * 60,
    }
}

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
INSTALLED_APPS = ["shop"]
MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]
ROOT_URLCONF = "shop.urls"

# What a caller of the internal view must present. While it is empty, that view refuses everyone.
LOADER_TOKEN = os.environ.get("LOADER_TOKEN", "")
