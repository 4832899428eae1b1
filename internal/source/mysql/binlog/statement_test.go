package binlog

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

func TestWhichStatementsMayChangeAFollowedTable(t *testing.T) {
	tables := []keyspace.FollowedTable{{Schema: "shop", Name: "item"}, {Schema: "shop", Name: "orders_*"}, {Schema: "lib", Name: "v"}, {Schema: "fr", Name: "été"}}
	for _, c := range []struct {
		schema, text string
		concerns     bool
	}{
		{"shop", "TRUNCATE item", true},
		{"shop", "/* from a tool */ alter table `Item` drop name", true},
		{"shop", "-- why\nDROP TABLE IF EXISTS other, item", true},
		{"shop", "RENAME TABLE item TO _item_old, _item_gho TO item", true},
		{"shop", "ALTER TABLE other EXCHANGE PARTITION p WITH TABLE item", true},
		{"shop", "CREATE OR REPLACE TABLE item (id INT)", true},
		{"shop", "CREATE TABLE orders_17 SELECT * FROM orders_0", true},
		{"lib", "ALTER ALGORITHM=MERGE DEFINER=`a`@`%` SQL SECURITY DEFINER VIEW `v` AS SELECT 1", true},
		{"", "RENAME TABLE lib.w TO lib.old, lib.next TO lib.v", true},
		{"shop", "ALTER TABLE other RENAME TO item", true},
		{"shop", "ALTER TABLE item ADD INDEX (a), ADD b INT", true},
		{"shop", "ALTER TABLE item ADD CONSTRAINT c PRIMARY KEY (a)", true},
		{"shop", "ALTER IGNORE TABLE item ADD UNIQUE (a)", true},
		{"shop", "ALTER TABLE item COMMENT 'x' ENGINE = BLACKHOLE", true},
		{"shop", "ALTER TABLE item ALTER a SET INVISIBLE", true},
		{"shop", "ALTER TABLE item DROP PARTITION p", true},
		{"shop", `ALTER TABLE item COMMENT '\', DROP a -- '`, true},
		{"shop", "REPAIR LOCAL TABLE other, item", true},
		{"shop", "ALTER TABLE orders_€ DROP a", true},
		{"other", "INSERT INTO shop . item VALUES (1)", true},
		{"shop", "UPDATE other SET a = taxed(a)", true},
		{"shop", "UPDATE other SET a = shop.now()", true},
		{"shop", "UPDATE other, item SET a = 1", true},
		{"shop", "DELETE other FROM item AS other", true},
		{"shop", "DELETE FROM other USING item AS other", true},
		{"shop", "INSERT INTO other SELECT * FROM a_view", true},
		{"shop", "SELECT `shop`.`taxed`(1)", true},
		{"", "TRUNCATE `shop`.`item`", true},
		{"", "DROP DATABASE shop", true},
		{"shop", "/*!40000 DELETE FROM item */", true},
		{"shop", "SET STATEMENT max_statement_time = 9 FOR TRUNCATE item", true},
		{"lib", "CREATE OR REPLACE VIEW v AS SELECT 1", true},
		{"fr", "ALTER TABLE \xe9t\xe9 DROP name", true},
		{"other", "UPDATE shop.item SET a = 1", true},
		{"other", `UPDATE a JOIN b ON b.c = '\' JOIN shop.item SET d = ''`, true}, // under NO_BACKSLASH_ESCAPES
		{"shop", "CREATE OR REPLACE DATABASE shop", true},
		{"shop", "ANALYZE UPDATE item SET a = 1", true},

		{"other", "UPDATE item SET a = 1", false},
		{"shop", "TRUNCATE other.item", false},
		{"shop", "DROP DATABASE other", false},
		{"shop", "ALTER DATABASE shop CHARACTER SET utf8mb4", false},
		{"shop", "ALTER TABLE item ADD INDEX i (a, b), DROP KEY j, RENAME INDEX k TO l, ALGORITHM = INPLACE, LOCK = NONE", false},
		{"shop", "ALTER TABLE item ADD CONSTRAINT c FOREIGN KEY (a) REFERENCES b (c), ALTER COLUMN a SET DEFAULT 1", false},
		{"shop", "ALTER TABLE item COMMENT = 'all of them' AUTO_INCREMENT = 9 ENGINE = InnoDB", false},
		{"shop", "/*!40000 ALTER TABLE `item` DISABLE KEYS */", false},
		{"shop", "SET STATEMENT lock_wait_timeout = 1 FOR ALTER TABLE item ADD INDEX (a)", false},
		{"shop", "ALTER TABLE other ADD item INT REFERENCES item (id) COMMENT 'about the item'", false},
		{"shop", "ALTER TABLE other RENAME COLUMN a TO item", false},
		{"shop", "ALTER TABLE other ADD a INT COMMENT '\xc9\xcc'", false},
		{"shop", "CREATE OR REPLACE VIEW w AS SELECT * FROM item", false},
		{"shop", "DROP FUNCTION taxed", false},
		{"shop", "INSERT INTO beat (id, at) VALUES (1, NOW(6)) ON DUPLICATE KEY UPDATE at = VALUES(at), note = 'item'", false},
		{"other", "TRUNCATE workshop.item", false},
		{"shop", "TRUNCATE item_log", false},
		{"shop", "/* item */ TRUNCATE other", false},
		{"shop", "CREATE DEFINER = a@127.0.0.1 PROCEDURE p() DELETE FROM item", false},
		{"shop", "CREATE TABLE orders_17 LIKE orders_0", false},
		{"shop", "CREATE TABLE IF NOT EXISTS item (id INT)", false},
		{"shop", "CREATE ALGORITHM=UNDEFINED DEFINER=`a`@`%` SQL SECURITY DEFINER VIEW `v` AS SELECT * FROM item", false},
		{"shop", "CREATE DEFINER=`a`@`%` FUNCTION `f`() RETURNS int RETURN 1", false},
		{"shop", "CREATE SEQUENCE s", false},
		{"shop", "CREATE TABLE _item_gho LIKE item", false},
		{"shop", "CREATE TABLE part (item INT REFERENCES item (id))", false},
		{"shop", "CREATE UNIQUE INDEX i ON item (name)", false},
		{"shop", "CREATE DEFINER=`a`@`%` TRIGGER t AFTER INSERT ON item FOR EACH ROW SET @a = 1", false},
		{"shop", "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `scratch`", false},
		{"shop", "ANALYZE TABLE item", false},
		{"shop", "GRANT SELECT ON shop.item TO a", false},
		{"shop", "SAVEPOINT `s`", false},
		{"shop", "# Dummy event replacing event type 160", false},
	} {
		st := parseStatement(c.schema, c.text)
		if got := st.concerns(&inputs{names: tables}) != ""; got != c.concerns {
			t.Errorf("in %q, %q concerns the tables: %t", c.schema, c.text, got)
		}
	}
}
