-- Block headers, the basis of each claim of coverage, and what a stream's audit has found.

ALTER TABLE raw.slots
    ADD block_height       bigint,
    -- Null when unknown. Both count the whole block, whatever part of it is stored.
    ADD transaction_count  integer,
    ADD reward_count       integer,
    ADD blockhash          text COLLATE "C",
    ADD previous_blockhash text COLLATE "C";

-- A proven header wins, except for its time: a differing time is a conflict. Any other header fills in
-- unknown fields if it is of the same block.
CREATE FUNCTION ops.merge_block_headers(stored raw.slots, arrived raw.slots, is_proven boolean) RETURNS raw.slots
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    merged raw.slots := CASE WHEN is_proven THEN arrived ELSE stored END;
    other raw.slots := CASE WHEN is_proven THEN stored ELSE arrived END;
BEGIN
    merged.block_time := coalesce(stored.block_time, arrived.block_time);
    IF stored.blockhash <> arrived.blockhash THEN
        RETURN merged;
    END IF;
    merged.parent_slot := coalesce(merged.parent_slot, other.parent_slot);
    merged.blockhash := coalesce(merged.blockhash, other.blockhash);
    merged.previous_blockhash := coalesce(merged.previous_blockhash, other.previous_blockhash);
    merged.block_height := coalesce(merged.block_height, other.block_height);
    merged.reward_count := greatest(merged.reward_count, other.reward_count);
    IF NOT is_proven OR merged.transaction_count IS NULL THEN
        merged.transaction_count := greatest(merged.transaction_count, other.transaction_count);
    END IF;
    RETURN merged;
END
$$;

CREATE TABLE raw.block_reward_rows (
    slot           bigint NOT NULL,
    lamports       bigint NOT NULL,
    position       integer NOT NULL,
    commission     integer,
    commission_bps integer,
    address        text COLLATE "C" NOT NULL,
    post_balance   numeric(20, 0) NOT NULL,
    reward_type    text,
    PRIMARY KEY (slot, position)
);
COMMENT ON TABLE raw.block_reward_rows IS 'Read it through raw.block_rewards.';

-- Rows past reward_count are those of a block that a proven header has replaced.
CREATE VIEW raw.block_rewards AS
SELECT slot, position, address, lamports, post_balance, reward_type, commission, commission_bps
FROM raw.block_reward_rows JOIN raw.slots USING (slot)
WHERE position < reward_count;

CREATE INDEX ON raw.transactions (slot) WHERE NOT is_complete;
CREATE INDEX ON raw.conflicts (id) WHERE resolution IS NULL;

ALTER TABLE ops.filters
    -- The parts of `listed` with a stronger basis. The rest rests on a single source.
    ADD cross_checked    int8multirange NOT NULL DEFAULT '{}',
    ADD verified         int8multirange NOT NULL DEFAULT '{}',
    -- The part of `listed` that rests only on a filtered stream and its sampled audit. A miss withdraws it.
    ADD sampled          int8multirange NOT NULL DEFAULT '{}',
    -- The newest slot that a stream has delivered. Until stream_deadline, repair leaves newer slots to the stream.
    ADD streamed_through bigint,
    ADD stream_deadline  timestamptz;

-- The sources whose sampled audit has found a miss, and which are audited in full from then on.
CREATE TABLE ops.stream_misses (
    source_code text PRIMARY KEY,
    slot        bigint NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);

CREATE OR REPLACE VIEW ops.listings AS
WITH unfiltered AS MATERIALIZED (
    SELECT takes_votes, range_agg(listed) AS listed, range_agg(cross_checked) AS cross_checked,
           range_agg(verified) AS verified
    FROM ops.filters JOIN (VALUES (false), (true)) AS narrower (takes_votes) ON votes >= takes_votes
    WHERE address IS NULL
    GROUP BY takes_votes
)
SELECT f.id AS filter_id, f.address, f.votes, f.live_from, f.wanted, f.listed AS own_listed,
       f.listed + coalesce(with_votes.listed, '{}') + coalesce(unfiltered.listed, '{}') AS listed,
       f.cross_checked + coalesce(with_votes.cross_checked, '{}') + coalesce(unfiltered.cross_checked, '{}') AS cross_checked,
       f.verified + coalesce(with_votes.verified, '{}') + coalesce(unfiltered.verified, '{}') AS verified,
       CASE WHEN f.stream_deadline > now() THEN f.streamed_through END AS streaming_after
FROM ops.filters f
LEFT JOIN ops.filters with_votes ON with_votes.address = f.address AND with_votes.votes
LEFT JOIN unfiltered ON unfiltered.takes_votes = f.votes;

-- A conflict holds open both the slot that it names and the slot of the stored transaction.
CREATE VIEW ops.conflicted_slots AS
SELECT coalesce(range_agg(int8range(open.slot, open.slot + 1)), '{}') AS slots
FROM raw.conflicts c,
     LATERAL (VALUES (c.slot), ((SELECT t.slot FROM raw.transactions t WHERE t.id = c.raw_transaction_id))) AS open (slot)
WHERE c.resolution IS NULL AND open.slot IS NOT NULL;

-- A slot is covered when it is listed, nothing of it still waits, and no conflict over it is open.
-- Each covered slot is in exactly one of single_source, cross_checked and verified.
CREATE OR REPLACE VIEW ops.coverage AS
WITH waiting AS MATERIALIZED (
    SELECT hydrating + dead + conflicted.slots AS slots FROM ops.unfinished_slots, ops.conflicted_slots conflicted
)
SELECT filter_id, address, votes, live_from, wanted,
       listed - waiting.slots AS covered,
       wanted - (listed - waiting.slots) AS gaps,
       wanted - listed AS unlisted,
       listed - waiting.slots - cross_checked - verified AS single_source,
       listed * cross_checked - waiting.slots - verified AS cross_checked,
       listed * verified - waiting.slots AS verified
FROM ops.listings, waiting;

-- A backfill takes several addresses, may fetch covered slots again, and keeps its counts from run to run.
ALTER TABLE ops.jobs
    ADD addresses  text[] NOT NULL DEFAULT '{}',
    ADD filter_ids bigint[] NOT NULL DEFAULT '{}',
    ADD is_forced  boolean NOT NULL DEFAULT false,
    ADD counts     jsonb NOT NULL DEFAULT '{}';
UPDATE ops.jobs SET addresses = array_remove(ARRAY[address], NULL), filter_ids = array_remove(ARRAY[filter_id], NULL);
ALTER TABLE ops.jobs DROP address, DROP filter_id;
