package binlog

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

func TestWhichStatementsMayChangeAFollowedTable(t *testing.T) {
	tables := []keyspace.FollowedTable{{Schema: "shop", Name: "item"}, {Schema: "shop", Name: "orders_*"}}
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
		{"shop", "ALTER ALGORITHM=MERGE DEFINER=`a`@`%` SQL SECURITY DEFINER VIEW `v` AS SELECT 1", true},
		{"shop", "DROP FUNCTION taxed", true},
		{"", "TRUNCATE `shop`.`item`", true},
		{"", "DROP DATABASE shop", true},
		{"shop", "UPDATE other SET a = 1", true}, // which may have a trigger
		{"shop", "/*!40000 DELETE FROM item */", true},
		{"shop", "SET STATEMENT max_statement_time = 9 FOR TRUNCATE item", true},
		{"shop", "CREATE OR REPLACE VIEW v AS SELECT 1", true},
		{"shop", "ALTER TABLE \xe9t\xe9 DROP name", true},
		{"other", "UPDATE shop.item SET a = 1", true},
		{"other", `UPDATE a JOIN b ON b.c = '\' JOIN shop.item SET d = ''`, true}, // under NO_BACKSLASH_ESCAPES
		{"shop", "CREATE OR REPLACE DATABASE shop", true},
		{"shop", "ANALYZE UPDATE item SET a = 1", true},

		{"other", "UPDATE item SET a = 1", false},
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
		if got := !st.harmless && st.concerns(tables) != ""; got != c.concerns {
			t.Errorf("in %q, %q concerns the tables: %t", c.schema, c.text, got)
		}
	}
}
