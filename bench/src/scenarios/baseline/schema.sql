-- The plain layout: a row for everything. Rows name their transaction by id, and there are no foreign keys.

CREATE SCHEMA raw;
CREATE SCHEMA core;
CREATE SCHEMA ops;

CREATE TABLE raw.transactions (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    signature        text COLLATE "C" NOT NULL UNIQUE,
    slot             bigint NOT NULL,
    content_hash     bytea NOT NULL,
    document         jsonb COMPRESSION lz4 NOT NULL,
    processing_state text NOT NULL DEFAULT 'received',
    created_at       timestamptz NOT NULL DEFAULT now(),
    updated_at       timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE raw.observations (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    transaction_id bigint NOT NULL,
    provider       text NOT NULL,
    status         text NOT NULL,
    received_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE ops.ledger_entries (
    transaction_id    bigint NOT NULL,
    processor         text NOT NULL,
    processor_version integer NOT NULL,
    input_hash        bytea NOT NULL,
    status            text NOT NULL,
    attempt_count     integer NOT NULL DEFAULT 1,
    finished_at       timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (transaction_id, processor)
);

CREATE TABLE core.transactions (
    transaction_id bigint PRIMARY KEY,
    slot           bigint NOT NULL,
    success        boolean,
    error          jsonb,
    fee            bigint,
    priority_fee   bigint,
    compute_units  bigint,
    is_vote        boolean NOT NULL
);

CREATE TABLE core.account_keys (
    transaction_id bigint NOT NULL,
    position       integer NOT NULL,
    account_key    text COLLATE "C" NOT NULL,
    is_signer      boolean NOT NULL,
    is_writable    boolean NOT NULL,
    PRIMARY KEY (transaction_id, position)
);
CREATE INDEX ON core.account_keys (account_key);

CREATE TABLE core.instructions (
    transaction_id bigint NOT NULL,
    position       integer NOT NULL,
    program_id     text COLLATE "C",
    accounts       bytea NOT NULL,
    data           bytea NOT NULL,
    PRIMARY KEY (transaction_id, position)
);
CREATE INDEX ON core.instructions (program_id);

CREATE TABLE core.inner_instructions (
    transaction_id  bigint NOT NULL,
    outer_position  integer NOT NULL,
    program_id      text COLLATE "C",
    accounts        bytea NOT NULL,
    data            bytea NOT NULL,
    position        integer NOT NULL,
    parent_position integer,
    PRIMARY KEY (transaction_id, outer_position, position)
);
CREATE INDEX ON core.inner_instructions (program_id);

CREATE TABLE core.logs (
    transaction_id bigint NOT NULL,
    position       integer NOT NULL,
    program_id     text COLLATE "C",
    message        text NOT NULL,
    PRIMARY KEY (transaction_id, position)
);

CREATE TABLE core.balance_changes (
    transaction_id bigint NOT NULL,
    position       integer NOT NULL,
    account_key    text COLLATE "C",
    mint           text COLLATE "C",
    owner          text COLLATE "C",
    decimals       smallint NOT NULL,
    pre_amount     numeric(20, 0) NOT NULL,
    post_amount    numeric(20, 0) NOT NULL,
    PRIMARY KEY (transaction_id, position)
);
CREATE INDEX ON core.balance_changes (mint);
CREATE INDEX ON core.balance_changes (owner);
