-- What each processor last did with each transaction.

CREATE TABLE ops.processors (
    id    smallint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    stage text NOT NULL,
    name  text NOT NULL,
    UNIQUE (stage, name)
);

CREATE VIEW ops.core_processor AS
SELECT id FROM ops.processors WHERE stage = 'core_extraction' AND name = 'canonical_to_core';

CREATE TABLE ops.ledger_entries (
    transaction_id    bigint NOT NULL,
    started_at        timestamptz NOT NULL,
    finished_at       timestamptz,
    processor_version integer NOT NULL,
    attempt_count     integer NOT NULL,
    processor_id      smallint NOT NULL,
    input_hash        bytea NOT NULL,
    status            text NOT NULL CHECK (status IN ('running', 'succeeded', 'failed')),
    error_code        text,
    error_message     text,
    -- When retention removed what this success wrote.
    output_removed_at timestamptz,
    PRIMARY KEY (transaction_id, processor_id)
);

CREATE INDEX ON ops.ledger_entries (processor_id, transaction_id) WHERE status = 'failed';

CREATE VIEW ops.processing_ledger AS
SELECT p.stage, p.name AS processor_name, e.processor_version, t.signature AS input_key, e.input_hash,
       e.status, e.attempt_count, e.error_code, e.error_message, e.started_at, e.finished_at,
       e.output_removed_at
FROM ops.ledger_entries e
LEFT JOIN ops.processors p ON p.id = e.processor_id
LEFT JOIN raw.transactions t ON t.id = e.transaction_id;
