-- What is still to be fetched, what is proven complete, and what the endpoints may be asked.

-- One row per signalled transaction that is not stored yet; later signals for it join the row.
CREATE TABLE ops.hydration_tasks (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    signature  text COLLATE "C" NOT NULL,
    slot       bigint,
    -- Each a bus batch of one signal.
    signals    bytea[] NOT NULL,
    is_live    boolean NOT NULL,
    -- Rises with each claim, and so fences the holder before.
    attempts   integer NOT NULL DEFAULT 0,
    -- When the next attempt may start; while one runs, when its claim lapses.
    due_at     timestamptz NOT NULL DEFAULT now(),
    -- Whether the last attempt went through the block.
    by_block   boolean NOT NULL DEFAULT false,
    -- The endpoints that lacked it or gave something else.
    tried      text[] NOT NULL DEFAULT '{}',
    -- The session of the backfill that signalled it. While that runs, it alone fetches the task.
    job        uuid,
    -- The trace of its first signal, when traces are exported.
    traceparent text,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE NULLS NOT DISTINCT (signature, slot)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000);
CREATE INDEX ON ops.hydration_tasks (is_live, slot);
CREATE INDEX ON ops.hydration_tasks (due_at) WHERE NOT is_live;
CREATE INDEX ON ops.hydration_tasks (job, due_at) WHERE job IS NOT NULL;

-- One row per thing that a filter can match, so that coverage outlives names and changed address lists.
CREATE TABLE ops.filters (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Null for every transaction.
    address   text COLLATE "C",
    votes     boolean NOT NULL,
    -- From here on, gaps are repaired unasked. Null until the filter is first followed live.
    live_from bigint,
    -- The slots that should be held.
    wanted    int8multirange NOT NULL DEFAULT '{}',
    -- The slots whose every matching transaction is stored, or waits as a hydration task or a dead letter.
    listed    int8multirange NOT NULL DEFAULT '{}',
    UNIQUE NULLS NOT DISTINCT (address, votes)
) WITH (fillfactor = 20);

-- The slots that could not be had, and when repair tries them again.
CREATE TABLE ops.deferrals (
    filter_id bigint NOT NULL REFERENCES ops.filters ON DELETE CASCADE,
    -- Stops rising once the wait is at its longest, so that lasting gaps come to share a row.
    failures  integer NOT NULL,
    reason    text NOT NULL,
    slots     int8multirange NOT NULL,
    due_at    timestamptz NOT NULL,
    PRIMARY KEY (filter_id, failures, reason)
);

-- Each filter with what it or a wider one has listed.
CREATE VIEW ops.listings AS
SELECT f.id AS filter_id, f.address, f.votes, f.live_from, f.wanted, f.listed AS own_listed,
       f.listed + coalesce(with_votes.listed, '{}') + coalesce(
           CASE WHEN f.votes THEN (SELECT listed FROM ops.filters WHERE address IS NULL AND votes)
                ELSE (SELECT range_agg(listed) FROM ops.filters WHERE address IS NULL) END, '{}'
       ) AS listed
FROM ops.filters f
LEFT JOIN ops.filters with_votes ON with_votes.address = f.address AND with_votes.votes;

-- The slots in which a known transaction is not stored yet. They count against every filter.
CREATE VIEW ops.unfinished_slots AS
SELECT (SELECT coalesce(range_agg(int8range(slot, slot + 1)), '{}')
        FROM (SELECT DISTINCT slot FROM ops.hydration_tasks WHERE slot IS NOT NULL) t) AS hydrating,
       (SELECT coalesce(range_agg(int8range(slot, slot + 1)), '{}')
        FROM ops.dead_letters d
        WHERE slot IS NOT NULL AND resolution IS DISTINCT FROM 'stored'
          AND NOT EXISTS (SELECT FROM raw.transactions t WHERE t.signature = d.signature AND t.slot = d.slot)) AS dead;

-- A slot is covered when it is listed and nothing of it still waits.
CREATE VIEW ops.coverage AS
WITH waiting AS MATERIALIZED (SELECT hydrating + dead AS slots FROM ops.unfinished_slots)
SELECT filter_id, address, votes, live_from, wanted,
       listed - waiting.slots AS covered,
       wanted - (listed - waiting.slots) AS gaps,
       wanted - listed AS unlisted
FROM ops.listings, waiting;

-- For clients that know arrays but not multiranges.
CREATE FUNCTION ops.ranges(slots int8multirange) RETURNS int8range[]
LANGUAGE sql IMMUTABLE RETURN ARRAY(SELECT unnest(slots));

-- Backfills. None keeps a cursor: what is left to do is what coverage lacks.
CREATE TABLE ops.jobs (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- A hash of the request, so that the same one again is the same job.
    session       uuid NOT NULL UNIQUE,
    -- Null when its own command runs it.
    endpoint_code text,
    description   text NOT NULL,
    address       text COLLATE "C",
    first_slot    bigint,
    last_slot     bigint,
    since         timestamptz,
    until         timestamptz,
    signatures    text[] NOT NULL,
    -- What the request came to, once it has been started.
    filter_id     bigint REFERENCES ops.filters,
    slots         int8multirange NOT NULL DEFAULT '{}',
    done          bigint NOT NULL DEFAULT 0,
    total         bigint NOT NULL DEFAULT 0,
    ending        text CHECK (ending IN ('finished', 'incomplete', 'cancelled')),
    note          text,
    created_at    timestamptz NOT NULL DEFAULT now()
);

CREATE VIEW ops.running_jobs AS
SELECT j.session FROM ops.jobs j JOIN ops.leases l ON l.name = 'job.' || j.session WHERE l.expires_at > now();

-- One schedule of calls per RPC endpoint, shared by all processes.
CREATE TABLE ops.endpoint_budgets (
    endpoint_code text PRIMARY KEY,
    next_free     timestamptz NOT NULL DEFAULT '-infinity',
    -- The UTC day that calls_today counts.
    day           date,
    calls_today   bigint NOT NULL DEFAULT 0,
    daily_cap     bigint
) WITH (fillfactor = 10);

-- Books up to `calls` evenly spaced calls. `granted` is 0 when the schedule is taken for longer than
-- `max_wait_us`, and null when the cap is spent.
CREATE FUNCTION ops.reserve_calls(
    code text, calls bigint, interval_us bigint, cap bigint, max_wait_us bigint, returned bigint,
    OUT granted bigint, OUT wait_us bigint
) LANGUAGE plpgsql AS $$
DECLARE
    budget ops.endpoint_budgets;
    instant timestamptz;
    today date;
    used bigint;
BEGIN
    -- Callers pace themselves from this answer, so it cannot wait for the disk. A crash forgets at most
    -- the last moment's calls.
    PERFORM set_config('synchronous_commit', 'off', true);
    INSERT INTO ops.endpoint_budgets (endpoint_code) VALUES (code) ON CONFLICT DO NOTHING;
    SELECT * INTO budget FROM ops.endpoint_budgets WHERE endpoint_code = code FOR UPDATE;
    instant := clock_timestamp();
    today := instant AT TIME ZONE 'UTC';
    used := CASE WHEN budget.day = today THEN greatest(budget.calls_today - returned, 0) ELSE 0 END;
    wait_us := extract(epoch FROM greatest(budget.next_free, instant) - instant) * 1000000;
    granted := CASE WHEN used >= cap THEN NULL WHEN wait_us > max_wait_us THEN 0 ELSE least(calls, cap - used) END;
    UPDATE ops.endpoint_budgets
    SET day = today,
        calls_today = used + coalesce(granted, 0),
        next_free = instant + (wait_us + coalesce(granted, 0) * interval_us) * interval '1 microsecond'
    WHERE endpoint_code = code;
END
$$;
