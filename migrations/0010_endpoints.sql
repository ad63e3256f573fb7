-- A store that was created without --network is for mainnet only until an endpoint or --network says
-- otherwise, and only while it is empty.
ALTER TABLE ops.store ADD COLUMN network_is_confirmed boolean NOT NULL DEFAULT false;
UPDATE ops.store SET network_is_confirmed = network <> 'mainnet';

-- A budget belongs to an endpoint's key, a hash of its URL and token. An existing row keeps its code as
-- its key until a process declares that code.
ALTER TABLE ops.endpoint_budgets RENAME COLUMN endpoint_code TO endpoint_key;
ALTER TABLE ops.endpoint_budgets
    DROP COLUMN daily_cap,
    -- The adaptive calls a second. Null until the first call.
    ADD COLUMN rate double precision CHECK (rate > 0),
    ADD COLUMN quota_is_spent boolean NOT NULL DEFAULT false;

-- The endpoint that each code last named.
CREATE TABLE ops.endpoint_codes (
    endpoint_code text PRIMARY KEY,
    endpoint_key  text NOT NULL
);
INSERT INTO ops.endpoint_codes SELECT endpoint_key, endpoint_key FROM ops.endpoint_budgets;

-- The limits in each process's settings. The lowest that have not expired bind every process.
CREATE TABLE ops.endpoint_limits (
    endpoint_key text NOT NULL,
    process_id   uuid NOT NULL,
    max_rate     bigint,
    daily_cap    bigint,
    expires_at   timestamptz NOT NULL,
    PRIMARY KEY (endpoint_key, process_id)
) WITH (fillfactor = 10);

DROP FUNCTION ops.reserve_calls;

-- Adjusts the rate, and books up to `calls` evenly spaced calls. `granted` is 0 when the schedule is taken
-- for longer than `max_wait_us`, and null when the cap is spent.
CREATE FUNCTION ops.reserve_calls(
    key text, calls bigint, is_background boolean, own_max_rate bigint, own_cap bigint,
    initial_rate double precision, highest_rate bigint, rate_increase double precision,
    max_wait_us bigint, returned bigint,
    OUT granted bigint, OUT wait_us bigint, OUT new_rate double precision
) LANGUAGE plpgsql AS $$
DECLARE
    budget ops.endpoint_budgets;
    rate_limit bigint;
    cap bigint;
    instant timestamptz;
    today date;
    used bigint;
    interval_us bigint;
BEGIN
    -- Callers pace themselves from this answer, so it cannot wait for the disk. A crash forgets at most
    -- the last moment's calls.
    PERFORM set_config('synchronous_commit', 'off', true);
    SELECT least(min(max_rate), own_max_rate), least(min(daily_cap), own_cap) INTO rate_limit, cap
    FROM ops.endpoint_limits WHERE endpoint_key = key AND expires_at > now();
    IF is_background THEN
        -- The last fifth is kept for live work.
        cap := cap - ceil(cap / 5.0);
    END IF;
    INSERT INTO ops.endpoint_budgets (endpoint_key) VALUES (key) ON CONFLICT DO NOTHING;
    SELECT * INTO budget FROM ops.endpoint_budgets WHERE endpoint_key = key FOR UPDATE;
    instant := clock_timestamp();
    today := instant AT TIME ZONE 'UTC';
    used := CASE WHEN budget.day = today THEN greatest(budget.calls_today - returned, 0) ELSE 0 END;
    new_rate := least(coalesce(budget.rate, rate_limit, initial_rate) + rate_increase, rate_limit, highest_rate);
    -- A second's calls are spread over 1.05 s, and at most 0.1 s of them is booked at once.
    interval_us := ceil(1050000 / new_rate);
    wait_us := extract(epoch FROM greatest(budget.next_free, instant) - instant) * 1000000;
    granted := CASE WHEN used >= cap THEN NULL
                    WHEN wait_us > max_wait_us THEN 0
                    ELSE least(calls, greatest(100000 / interval_us, 1), cap - used) END;
    UPDATE ops.endpoint_budgets
    SET day = today,
        rate = new_rate,
        calls_today = used + coalesce(granted, 0),
        next_free = instant + (wait_us + coalesce(granted, 0) * interval_us) * interval '1 microsecond'
    WHERE endpoint_key = key;
END
$$;
