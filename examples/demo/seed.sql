-- The tables that config.hcl reads, with 100,000 products.
CREATE DATABASE shop;
USE shop;

CREATE TABLE product (
  id          BIGINT AUTO_INCREMENT PRIMARY KEY,
  name        VARCHAR(100) NOT NULL,
  category_id INT NOT NULL,
  price       DECIMAL(10, 2) NOT NULL,
  stock       INT NOT NULL,
  sold        INT NOT NULL,
  KEY (sold)
);

CREATE TABLE review (
  id         BIGINT AUTO_INCREMENT PRIMARY KEY,
  product_id BIGINT NOT NULL,
  stars      TINYINT NOT NULL,
  body       TEXT NOT NULL,
  KEY (product_id)
);

CREATE TABLE headline (
  id           BIGINT AUTO_INCREMENT PRIMARY KEY,
  title        VARCHAR(200) NOT NULL,
  published_at DATETIME NOT NULL
);

INSERT INTO product
WITH RECURSIVE
  digit (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM digit WHERE n < 9),
  ids (id) AS (
    SELECT 1 + a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n
    FROM digit a, digit b, digit c, digit d, digit e
  )
SELECT id, CONCAT('Teapot no. ', id), 1 + id % 50, 19.90 + id % 80, 100 + id % 400, 1000000 DIV id
FROM ids ORDER BY id;

INSERT INTO review (product_id, stars, body)
SELECT 1 + id % 100, 1 + id % 5, 'Pours well.' FROM product WHERE id <= 300;

INSERT INTO headline (title, published_at)
SELECT CONCAT(name, ' is back in stock'), NOW() - INTERVAL id HOUR FROM product WHERE id <= 20;
