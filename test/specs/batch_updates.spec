# A statement that scores in batches waits for, rechecks and locks the rows that it would have one
# row a call.

setup
{
    CREATE TABLE scored (id int PRIMARY KEY, x float8, y float8);
    INSERT INTO scored SELECT i, i FROM generate_series(1, 200) i;
    ANALYZE scored;
    CREATE FUNCTION is_batched(query text) RETURNS bool LANGUAGE plpgsql AS $$
    DECLARE
        plan text;
    BEGIN
        EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
        RETURN plan LIKE '%"Predict"%';
    END $$;
    SELECT tgraph.save('twice', tgraph.define(E'input x: float64[n]\noutput y = x * 2'));
}

teardown
{
    DROP TABLE scored;
    DROP FUNCTION is_batched;
    SELECT tgraph.drop_model('twice');
}

session other
setup { BEGIN; }
step change { UPDATE scored SET x = CASE id WHEN 150 THEN 1000 ELSE 0 END WHERE id IN (150, 160); }
step remove { DELETE FROM scored WHERE id = 170; }
step deploy { SELECT tgraph.save('twice', tgraph.define(E'input x: float64[n]\noutput y = x * 3')); }
step unlocked { SELECT count(*), max(id) FROM (SELECT id FROM scored FOR UPDATE SKIP LOCKED) s; }
step commit { COMMIT; }

session scorer
step plans
{
    SELECT is_batched($$UPDATE scored s SET y = predict('twice', s) WHERE predict('twice', s) > 200$$) AS update,
           is_batched($$DELETE FROM scored WHERE predict('twice', x) > 200$$) AS delete,
           is_batched($$SELECT id, predict('twice', x) FROM scored WHERE predict('twice', x) > 200 FOR UPDATE$$) AS lock;
}
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step update { UPDATE scored s SET y = predict('twice', s) WHERE predict('twice', s) > 200; }
step delete { DELETE FROM scored WHERE predict('twice', x) > 200; }
step lock
{
    SELECT count(*), max(p) FROM
        (SELECT id, predict('twice', x) AS p FROM scored WHERE predict('twice', x) > 200 FOR UPDATE) s;
}
step lock_three { SELECT id FROM scored WHERE predict('twice', x) > 200 LIMIT 3 FOR UPDATE; }
step check
{
    SELECT count(*), count(y) AS scored, count(*) FILTER (WHERE y <> x * 2) AS wrong, max(y) FROM scored;
}
step end { COMMIT; }

permutation plans commit

# Row 150 is scored by its new value, 160 no longer qualifies and 170 is gone.
permutation change remove update commit check
permutation change remove delete commit check
permutation change remove lock commit

# The statement keeps to its version of the model, also for the rows that it rechecks.
permutation change deploy update commit check

permutation change repeatable update commit end

# Only the rows that were asked for are locked.
permutation begin update unlocked end commit
permutation begin lock_three unlocked end commit
