# Saving, deploying and dropping beside readers and other writers.

setup
{
    CREATE FUNCTION plus(k int) RETURNS tgraph.model LANGUAGE sql
        RETURN tgraph.define(E'input x: float32[n]\noutput y = x + ' || k);
    CREATE FUNCTION ask() RETURNS float8 LANGUAGE plpgsql AS $$ BEGIN RETURN predict('m', 0); END $$;
    CREATE TABLE t (x int, score float8);
    DO $$ BEGIN PERFORM tgraph.save('m', plus(1)), tgraph.save('m', plus(2)); END $$;
}

teardown
{
    DROP TABLE IF EXISTS t, tgraph_models.m, tgraph_models.fresh;
    DROP FUNCTION plus, ask;
}

session a
setup { SET client_min_messages = warning; }
step a_committed { BEGIN; }
step a_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS started; }
step a_ask { SELECT ask(); }
step a_ask_first { SELECT predict('m@1', 0); }
step a_ask_fresh { SELECT predict('fresh', 0); }
step a_slow { SELECT predict('m', g), pg_advisory_xact_lock_shared(g) FROM generate_series(0, 2) g; }
step a_save { SELECT tgraph.save('m', plus(10)); }
step a_save_fresh { SELECT tgraph.save('fresh', plus(10)); }
step a_deploy { SELECT tgraph.deploy('m', 1); }
step a_attach { SELECT tgraph.attach('t', 'score', 'm@1'); }
step a_attach_live { SELECT tgraph.attach('t', 'score', 'm'); }
step a_end { COMMIT; }

session b
step b_begin { BEGIN; }
step b_hold { SELECT pg_advisory_xact_lock(1); }
step b_save { SELECT tgraph.save('m', plus(20)); }
step b_save_fresh { SELECT tgraph.save('fresh', plus(20)); }
step b_save_unfit { SELECT tgraph.save('m', tgraph.define(E'input z: float32[n]\noutput y = -z')); }
step b_drop_first { SELECT tgraph.drop_model('m', 1); }
step b_drop { SELECT tgraph.drop_model('m'); }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }
step b_list { SELECT name, version, live FROM tgraph.models ORDER BY 1, 2; }

# Readers never wait for a writer, and see what their snapshot does.
permutation a_committed a_ask b_begin b_save a_ask b_commit a_ask a_end
permutation a_repeatable b_save b_drop_first a_ask a_ask_first a_end a_ask a_ask_first
permutation a_repeatable b_save_fresh a_ask_fresh a_end

# A statement keeps its version across a deploy.
permutation b_begin b_hold a_slow b_save b_commit a_ask

# Writers take turns, also for a model's first version.
permutation b_begin b_save a_save b_commit b_list
permutation b_begin b_save a_save b_rollback a_ask
permutation b_begin b_save_fresh a_save_fresh b_commit b_list
permutation b_begin b_save_fresh a_save_fresh b_rollback b_list
permutation b_begin b_drop_first a_deploy b_commit a_ask
permutation b_begin b_drop a_save b_commit b_list

# A writer whose snapshot is out of date must start again.
permutation a_repeatable b_save a_save a_end
permutation a_repeatable b_drop_first a_deploy a_end

# Dropping waits for readers, and for an attachment that it must then respect.
permutation a_committed a_ask b_drop a_ask a_end a_ask
permutation a_committed a_attach b_drop_first a_end

# An attachment and a version that does not fit it: whichever comes second is refused.
permutation a_committed a_attach_live b_save_unfit a_end
permutation a_repeatable b_begin b_save_unfit a_attach_live b_commit a_end
