-- Fills, indexes and queries a table of ?1 rows.
CREATE TABLE item (id INTEGER PRIMARY KEY, kind INTEGER, name TEXT);
WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < ?1)
INSERT INTO item SELECT n, n % 7, 'item ' || (n * 7919 % 10007) FROM counter;
CREATE INDEX by_name ON item (name);
SELECT kind || ': ' || count(*) || ', ' || max(name) FROM item GROUP BY kind;
SELECT count(*) FROM item a JOIN item b ON a.name = b.name WHERE a.kind = 3;
