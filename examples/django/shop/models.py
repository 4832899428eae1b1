"""Two of the tables in examples/java/schema.sql, which all the examples share."""

from django.db import models


class Product(models.Model):
    id = models.BigIntegerField(primary_key=True)
    name = models.CharField(max_length=128)
    price = models.DecimalField(max_digits=10, decimal_places=2)

    class Meta:
        db_table = "product"
        managed = False

    def __str__(self) -> str:
        return self.name


class Shop(models.Model):
    id = models.PositiveBigIntegerField(primary_key=True)
    name = models.CharField(max_length=128)
    score = models.PositiveIntegerField()  # in tenths of a star

    class Meta:
        db_table = "tb_shop"
        managed = False

    def __str__(self) -> str:
        return self.name
