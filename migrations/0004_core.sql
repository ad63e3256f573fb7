-- The relations extracted from the documents. The *_rows tables are laid out for cheap writing:
-- keys, logs and instructions are arrays, and rows name their transaction by id. People query the views.
-- The views use LEFT JOIN so that PostgreSQL drops the join when a query reads nothing from it.

CREATE TABLE core.transaction_rows (
    slot              bigint NOT NULL,
    transaction_id    bigint NOT NULL,
    signers           smallint NOT NULL,
    readonly_signers  smallint NOT NULL,
    readonly_unsigned smallint NOT NULL,
    static_keys       smallint NOT NULL,
    loaded_writable   smallint NOT NULL,
    success           boolean,
    is_vote           boolean NOT NULL,
    logs_truncated    boolean,
    version           text NOT NULL,
    fee               numeric(20, 0),
    priority_fee      numeric(20, 0),
    compute_units     numeric(20, 0),
    error             jsonb,
    account_keys      text[] COLLATE "C" NOT NULL,
    -- Programs that the logs name and the keys do not; normally null.
    other_programs    text[] COLLATE "C",
    -- One per log line, in four parts of 16 bits: its form, then its outer position, inner position and program.
    -- Those three count from 1, with 0 for none. A program is a position in account_keys || other_programs.
    log_marks         bigint[] NOT NULL,
    -- What fills in each line's form.
    log_texts         text[] NOT NULL,
    PRIMARY KEY (slot, transaction_id)
) PARTITION BY RANGE (slot);
ALTER TABLE core.transaction_rows
    ALTER account_keys SET STORAGE MAIN, ALTER account_keys SET COMPRESSION lz4,
    ALTER log_marks SET STORAGE MAIN, ALTER log_marks SET COMPRESSION lz4,
    ALTER log_texts SET STORAGE MAIN, ALTER log_texts SET COMPRESSION lz4,
    ALTER error SET STORAGE MAIN,
    ALTER version SET STORAGE MAIN;
CREATE INDEX ON core.transaction_rows (success, slot) WHERE NOT success;
COMMENT ON TABLE core.transaction_rows IS 'Partitioned by slot. Behind core.transactions, core.account_keys and core.logs.';

-- One row for each program that a transaction calls. core.unpack_calls reads its instructions.
CREATE TABLE core.instruction_rows (
    slot             bigint NOT NULL,
    transaction_id   bigint NOT NULL,
    program_id       text COLLATE "C",
    processing_state text NOT NULL DEFAULT 'pending',
    calls            bytea[] NOT NULL
) PARTITION BY RANGE (slot);
ALTER TABLE core.instruction_rows ALTER calls SET COMPRESSION lz4;
CREATE INDEX ON core.instruction_rows (slot, transaction_id);
CREATE INDEX ON core.instruction_rows (program_id, slot);
COMMENT ON TABLE core.instruction_rows IS 'Partitioned by slot. Behind core.instructions.';

CREATE TABLE core.inner_instruction_rows (
    slot           bigint NOT NULL,
    transaction_id bigint NOT NULL,
    program_id     text COLLATE "C",
    calls          bytea[] NOT NULL
) PARTITION BY RANGE (slot);
ALTER TABLE core.inner_instruction_rows ALTER calls SET COMPRESSION lz4;
CREATE INDEX ON core.inner_instruction_rows (slot, transaction_id);
CREATE INDEX ON core.inner_instruction_rows (program_id, slot);
COMMENT ON TABLE core.inner_instruction_rows IS 'Partitioned by slot. Behind core.inner_instructions.';

CREATE TABLE core.balance_rows (
    slot           bigint NOT NULL,
    transaction_id bigint NOT NULL,
    decimals       smallint NOT NULL,
    pre_amount     numeric(20, 0) NOT NULL,
    post_amount    numeric(20, 0) NOT NULL,
    account_key    text COLLATE "C",
    mint           text COLLATE "C",
    owner          text COLLATE "C",
    pre_owner      text COLLATE "C"
) PARTITION BY RANGE (slot);
CREATE INDEX ON core.balance_rows (slot, transaction_id);
CREATE INDEX ON core.balance_rows (mint, slot) WHERE mint IS NOT NULL;
CREATE INDEX ON core.balance_rows (owner, slot) WHERE owner IS NOT NULL;
COMMENT ON TABLE core.balance_rows IS 'Partitioned by slot. Behind core.balance_changes.';

-- One row per address, per bucket of 1024 slots, per commit. The bucket leads the index so that new
-- entries land in few pages however large the store grows. Hashes collide, so readers check the keys.
CREATE TABLE core.address_index (
    -- The first slot of the bucket.
    slot            bigint NOT NULL,
    address_hash    integer NOT NULL,
    transaction_ids bigint[] NOT NULL
) PARTITION BY RANGE (slot);
ALTER TABLE core.address_index
    ALTER transaction_ids SET STORAGE MAIN, ALTER transaction_ids SET COMPRESSION lz4;
CREATE INDEX ON core.address_index (slot, address_hash) WITH (deduplicate_items = off);
COMMENT ON TABLE core.address_index IS 'Partitioned by slot. Behind core.transactions_with.';

CREATE FUNCTION core.address_hash(address text) RETURNS integer
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN ('x' || encode(substr(sha256(convert_to(address, 'UTF8')), 1, 4), 'hex'))::bit(32)::integer;

CREATE FUNCTION core.keys_at(account_keys text[], positions bytea) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    picked text[] := '{}';
BEGIN
    FOR n IN 1 .. length(positions) LOOP
        picked[n] := account_keys[get_byte(positions, n - 1) + 1];
    END LOOP;
    RETURN picked;
END
$$;

CREATE FUNCTION core.uint16_at(bytes bytea, at integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN get_byte(bytes, at) * 256 + get_byte(bytes, at + 1);

CREATE FUNCTION core.uint32_at(bytes bytea, at integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN core.uint16_at(bytes, at) * 65536::bigint + core.uint16_at(bytes, at + 2);

-- A call is five big-endian numbers, then a byte for each account (its position in the keys), then the data.
-- The second to fourth numbers count from 1, with 0 for none. The fifth is the number of accounts.
CREATE FUNCTION core.unpack_calls(calls bytea[])
RETURNS TABLE (
    outer_position smallint, inner_position smallint, parent_position smallint, stack_height integer,
    accounts bytea, data bytea
)
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT core.uint16_at(call, 0)::smallint,
           (nullif(core.uint16_at(call, 2), 0) - 1)::smallint,
           (nullif(core.uint16_at(call, 4), 0) - 1)::smallint,
           (nullif(core.uint32_at(call, 6), 0) - 1)::integer,
           substr(call, 15, core.uint32_at(call, 10)::integer),
           substr(call, 15 + core.uint32_at(call, 10)::integer)
    FROM unnest(calls) AS call
$$;

CREATE FUNCTION core.log_message(form bigint, program_id text, varying_part text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE form
    WHEN 1 THEN 'Program ' || program_id || ' invoke [' || varying_part || ']'
    WHEN 2 THEN 'Program ' || program_id || ' consumed ' || varying_part || ' compute units'
    WHEN 3 THEN 'Program ' || program_id || ' success' || varying_part
    WHEN 4 THEN 'Program ' || program_id || ' failed: ' || varying_part
    WHEN 5 THEN 'Program log: Instruction: ' || varying_part
    WHEN 6 THEN 'Program log: ' || varying_part
    ELSE varying_part
END;

-- The program of the log line that has this mark.
CREATE FUNCTION core.logged_program(mark bigint, account_keys text[], other_programs text[]) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(account_keys[mark & 65535], other_programs[(mark & 65535) - cardinality(account_keys)]);

CREATE VIEW core.transactions AS
SELECT t.signature, r.slot, t.tx_index, s.block_time, r.version, r.success, r.error, r.fee, r.priority_fee,
       r.account_keys[1] AS fee_payer, r.compute_units, r.is_vote, r.logs_truncated,
       r.transaction_id AS raw_transaction_id
FROM core.transaction_rows r
LEFT JOIN raw.transactions t ON t.id = r.transaction_id AND t.slot = r.slot
LEFT JOIN raw.slots s ON s.slot = r.slot;

CREATE VIEW core.account_keys AS
SELECT t.signature, r.slot, (k.n - 1)::smallint AS position, k.account_key,
       k.n <= r.signers AS is_signer,
       CASE
           WHEN k.n > r.static_keys THEN k.n <= r.static_keys + r.loaded_writable
           WHEN k.n <= r.signers THEN k.n <= r.signers - r.readonly_signers
           ELSE k.n <= r.static_keys - r.readonly_unsigned
       END AS is_writable,
       CASE WHEN k.n <= r.static_keys THEN 'static' ELSE 'lookup' END AS source
FROM core.transaction_rows r
LEFT JOIN raw.transactions t ON t.id = r.transaction_id AND t.slot = r.slot
CROSS JOIN LATERAL unnest(r.account_keys) WITH ORDINALITY AS k (account_key, n);

CREATE VIEW core.logs AS
SELECT t.signature, r.slot, (l.n - 1)::integer AS position, program_id,
       (nullif((l.mark >> 32) & 65535, 0) - 1)::smallint AS outer_position,
       (nullif((l.mark >> 16) & 65535, 0) - 1)::smallint AS inner_position,
       core.log_message(l.mark >> 48, program_id, l.varying_part) AS message
FROM core.transaction_rows r
LEFT JOIN raw.transactions t ON t.id = r.transaction_id AND t.slot = r.slot
CROSS JOIN LATERAL unnest(r.log_marks, r.log_texts) WITH ORDINALITY AS l (mark, varying_part, n)
CROSS JOIN LATERAL (SELECT core.logged_program(l.mark, r.account_keys, r.other_programs) AS program_id) logged;

CREATE VIEW core.instructions AS
SELECT t.signature, i.slot, c.outer_position AS position, i.program_id,
       (SELECT core.keys_at(r.account_keys, c.accounts)
        FROM core.transaction_rows r
        WHERE r.slot = i.slot AND r.transaction_id = i.transaction_id) AS accounts,
       c.data, i.processing_state
FROM core.instruction_rows i
LEFT JOIN raw.transactions t ON t.id = i.transaction_id AND t.slot = i.slot
CROSS JOIN LATERAL core.unpack_calls(i.calls) c;

CREATE VIEW core.inner_instructions AS
SELECT t.signature, i.slot, c.outer_position, c.inner_position AS position, c.parent_position, c.stack_height,
       i.program_id,
       (SELECT core.keys_at(r.account_keys, c.accounts)
        FROM core.transaction_rows r
        WHERE r.slot = i.slot AND r.transaction_id = i.transaction_id) AS accounts,
       c.data
FROM core.inner_instruction_rows i
LEFT JOIN raw.transactions t ON t.id = i.transaction_id AND t.slot = i.slot
CROSS JOIN LATERAL core.unpack_calls(i.calls) c;

CREATE VIEW core.balance_changes AS
SELECT t.signature, b.slot, b.account_key, b.mint, b.owner, b.pre_owner, b.decimals,
       b.pre_amount, b.post_amount, b.post_amount - b.pre_amount AS delta
FROM core.balance_rows b
LEFT JOIN raw.transactions t ON t.id = b.transaction_id AND t.slot = b.slot;

-- The transactions that name an address, static or loaded, in an inclusive slot range.
-- A null bound is no bound. OFFSET 0 holds each step to an index lookup per row of the one before.
CREATE FUNCTION core.transactions_with(address text, min_slot bigint DEFAULT NULL, max_slot bigint DEFAULT NULL)
RETURNS SETOF core.transactions
LANGUAGE sql STABLE PARALLEL SAFE SET jit = off AS $$
    WITH RECURSIVE bucket (slot) AS (
        SELECT min(slot) FROM core.address_index WHERE slot >= coalesce(min_slot, 0) / 1024 * 1024
        UNION ALL
        SELECT (SELECT min(slot) FROM core.address_index WHERE slot > bucket.slot)
        FROM bucket
        WHERE bucket.slot <= coalesce(max_slot, bucket.slot)
    ),
    candidate AS (
        SELECT DISTINCT listed.id
        FROM bucket
        CROSS JOIN LATERAL (
            SELECT unnest(transaction_ids) AS id
            FROM core.address_index
            WHERE slot = bucket.slot AND address_hash = (SELECT core.address_hash(address))
            OFFSET 0
        ) listed
    )
    SELECT t.signature, t.slot, t.tx_index, (SELECT block_time FROM raw.slots WHERE slot = t.slot),
           r.version, r.success, r.error, r.fee, r.priority_fee, r.account_keys[1], r.compute_units,
           r.is_vote, r.logs_truncated, t.id
    FROM candidate
    CROSS JOIN LATERAL (SELECT * FROM raw.transactions WHERE id = candidate.id OFFSET 0) t
    CROSS JOIN LATERAL (SELECT * FROM core.transaction_rows WHERE slot = t.slot AND transaction_id = t.id OFFSET 0) r
    WHERE t.slot BETWEEN coalesce(min_slot, t.slot) AND coalesce(max_slot, t.slot)
      AND address = ANY (r.account_keys)
$$;
