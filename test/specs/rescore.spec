# rescore beside other writers: it loses no write, misses no row, and holds no lock while it waits.

setup
{
    CREATE FUNCTION times(k int) RETURNS tgraph.model LANGUAGE sql
        RETURN tgraph.define(E'input x: float32[n]\noutput y = x * ' || k);
    CREATE TABLE t (id int, x int, note text, score float8, v int, plain float8);
    INSERT INTO t SELECT g, g FROM generate_series(1, 6) g;
    DO $$
    BEGIN
        PERFORM tgraph.save('m', times(10)), tgraph.save('m', times(100), false);
        PERFORM tgraph.attach('t', 'score', 'm', jsonb_build_object('version_column', 'v'));
        PERFORM tgraph.attach('t', 'plain', 'm');
    END $$;
}

teardown
{
    DROP TABLE t, tgraph_models.m;
    DROP FUNCTION times;
}

session r
setup { SET client_min_messages = warning; }
step rescore { CALL tgraph.rescore('t', 'score', jsonb_build_object('chunk_size', 3)); }
step rescore_plain { CALL tgraph.rescore('t', 'plain', jsonb_build_object('chunk_size', 3)); }
step rescore_some { CALL tgraph.rescore('t', 'plain', jsonb_build_object('chunk_size', 1, 'where', 'id IN (2, 3)')); }
step show { SELECT * FROM t ORDER BY id; }

session w
step begin { BEGIN; }
step change_2 { UPDATE t SET x = 20 WHERE id = 2; }
step note_2 { UPDATE t SET note = 'w' WHERE id = 2; }
step note_1 { UPDATE t SET note = 'w' WHERE id = 1; }
step lock_2 { SELECT id FROM t WHERE id = 2 FOR UPDATE; }
step delete_2 { DELETE FROM t WHERE id = 2; }
step commit { COMMIT; }

session o
step note_6 { UPDATE t SET note = 'o' WHERE id = 6; }
step rewrite { VACUUM FULL t; }
step deploy { SELECT tgraph.deploy('m', 2); }
step change_5 { UPDATE t SET x = 50 WHERE id = 5; }

# Row 1 has been committed by the time rescore waits for row 2, so note_1 is no deadlock.
permutation begin change_2 rescore note_1 commit show
permutation begin delete_2 rescore commit show

# Rows that move without being scored are found again, with or without a version column.
permutation begin note_2 rescore note_6 commit show
permutation begin note_2 rescore_plain note_6 commit show

# It keeps to its version, and leaves alone a row that a newer one has scored.
permutation begin note_2 rescore deploy change_5 commit show

# A rewrite between two chunks puts other rows at the places that were listed.
permutation begin lock_2 rescore_some rewrite(rescore_some) commit show
