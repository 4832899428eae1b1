-- The columns of hm-dianping's table of shops.
CREATE TABLE tb_shop (
  id          BIGINT UNSIGNED PRIMARY KEY,
  name        VARCHAR(128) NOT NULL,
  type_id     BIGINT UNSIGNED NOT NULL,
  images      VARCHAR(1024) NOT NULL,
  area        VARCHAR(128),
  address     VARCHAR(255) NOT NULL,
  x           DOUBLE UNSIGNED NOT NULL,
  y           DOUBLE UNSIGNED NOT NULL,
  avg_price   BIGINT UNSIGNED,
  sold        INT(10) UNSIGNED ZEROFILL NOT NULL,
  comments    INT(10) UNSIGNED ZEROFILL NOT NULL,
  score       INT(2) UNSIGNED ZEROFILL NOT NULL,
  open_hours  VARCHAR(32),
  create_time TIMESTAMP NULL,
  update_time TIMESTAMP NULL,
  KEY (type_id)
) CHARSET utf8mb4;

INSERT INTO tb_shop VALUES
  (1, '运河茶餐厅', 1, 'a.jpg?w=1&h=2,b.jpg', '大关', '金华路29号', 120.149192, 30.316078, 80, 4215, 3035, 37, '10:00-22:00', '2021-12-22 18:10:39', '2022-01-13 17:32:19'),
  (2, '"Tea" <&> \\ 🍵', 2, '["c.jpg"]', NULL, '', 120, 0.0000001, NULL, 0, 8, 9, NULL, '2030-01-01 00:00:00', NULL),
  (9223372036854775807, '十九位', 1790000000000000001, '', '西湖', '一行\n两行', 0, 0, 0, 10, 10, 50, 'null', '1988-07-01 12:00:00', '2030-01-01 08:00:00');

CREATE TABLE product (
  id          BIGINT PRIMARY KEY,
  name        VARCHAR(128) NOT NULL,
  price       DECIMAL(10, 2) NOT NULL,
  on_sale     TINYINT(1) NOT NULL,
  note        TEXT,
  create_time DATETIME(3) NOT NULL
) CHARSET utf8mb4;

INSERT INTO product VALUES
  (1, '龙井茶', 19.90, 1, '明前', '2030-01-01 08:00:00.123'),
  (2, '"Tea" <&> \\ 🍵', 100.00, 0, NULL, '1969-12-31 23:59:59.500'),
  (9223372036854775807, '十九位', 0.01, 1, '一行\n两行', '1988-07-01 12:00:00');

CREATE TABLE voucher (
  id         BIGINT PRIMARY KEY,
  name       VARCHAR(128) NOT NULL,
  begin_time DATETIME(6),
  last_day   DATE,
  worth      DECIMAL(10, 2)
) CHARSET utf8mb4;

INSERT INTO voucher VALUES
  (1, '五十元代金券', '2030-01-01 08:00:05.123456', '2030-01-31', 50.00),
  (2, '"Tea" <&> \\ 🍵', '2030-01-01 08:00:00', NULL, 19.90),
  (9223372036854775807, '十九位', NULL, '1988-07-01', NULL);
