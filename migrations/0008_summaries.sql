-- How often each program, mint, owner and account key occurs in core, for the console's rankings.
-- All of it is derived from core, one span at a time. A span is 8192 consecutive transaction ids, and so
-- the same amount of work whether the store holds whole blocks or one transaction in a thousand slots.

-- A commit that changes core rows appends their spans. It updates no row, so it waits for nobody.
CREATE TABLE ops.summary_marks (
    span      bigint NOT NULL,
    marked_at timestamptz NOT NULL DEFAULT now()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX ON ops.summary_marks (span);

CREATE TABLE ops.summary_spans (
    span           bigint NOT NULL,
    subject        text NOT NULL,
    -- A key that is not tracked occurs in no more of the span's transactions than this.
    untracked_most bigint NOT NULL,
    min_slot       bigint NOT NULL,
    max_slot       bigint NOT NULL,
    -- Until then, only an overdue mark has it counted again.
    rests_until    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject, span)
);

-- The tracked keys: every program and mint, and the owners and account keys that were frequent in some span.
-- The numbers are the sums of each key's ops.summary_counts.
CREATE TABLE ops.summary_keys (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    transactions bigint NOT NULL DEFAULT 0,
    occurrences  bigint NOT NULL DEFAULT 0,
    outers       bigint NOT NULL DEFAULT 0,
    inners       bigint NOT NULL DEFAULT 0,
    subject      text NOT NULL,
    key          text COLLATE "C" NOT NULL,
    UNIQUE (subject, key)
);
CREATE INDEX ON ops.summary_keys (subject, transactions);

-- Exact for every tracked key in every span that has no mark.
CREATE TABLE ops.summary_counts (
    span         bigint NOT NULL,
    key_id       bigint NOT NULL,
    min_slot     bigint NOT NULL,
    max_slot     bigint NOT NULL,
    transactions integer NOT NULL,
    -- For a program: its outer and inner instructions, and its log lines.
    occurrences  integer NOT NULL,
    outers       integer NOT NULL,
    inners       integer NOT NULL
);
CREATE INDEX ON ops.summary_counts (span);
CREATE INDEX ON ops.summary_counts (key_id, min_slot);
CREATE INDEX ON ops.summary_counts (key_id, max_slot);

CREATE FUNCTION ops.sum_summary_counts() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    sign integer := CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
BEGIN
    UPDATE ops.summary_keys k
    SET transactions = k.transactions + sign * c.transactions,
        occurrences = k.occurrences + sign * c.occurrences,
        outers = k.outers + sign * c.outers,
        inners = k.inners + sign * c.inners
    FROM (SELECT key_id, sum(transactions) AS transactions, sum(occurrences) AS occurrences,
                 sum(outers) AS outers, sum(inners) AS inners
          FROM changed GROUP BY key_id) c
    WHERE k.id = ANY (ARRAY[c.key_id]); -- Unlike a plain equality, this can only be an index lookup.
    RETURN NULL;
END
$$;
CREATE TRIGGER added AFTER INSERT ON ops.summary_counts
    REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION ops.sum_summary_counts();
CREATE TRIGGER removed AFTER DELETE ON ops.summary_counts
    REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION ops.sum_summary_counts();
