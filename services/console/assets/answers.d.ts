// What the page reads of the API's answers. openapi.json has them in full.

interface Outline {
  signature: string;
  slot: number;
  processing_state: string;
  retention_state: string;
  in_core: boolean;
  success: boolean | null;
  ledger_status: string;
  processor_version: number | null;
  attempt_count: number;
  outer_instructions: number | null;
  inner_instructions: number | null;
  programs: number | null;
  updated_at: string;
}

interface KeyCounts {
  key: string;
  name?: string | null;
  transactions: number;
  occurrences?: number;
  outer_instructions?: number;
  inner_instructions?: number;
  log_lines?: number;
  min_slot: number;
  max_slot: number;
}

interface Ranking {
  rows: KeyCounts[];
  outdated_spans: number;
  complete_above: number;
}

interface Instruction {
  outer_position: number;
  inner_position: number | null;
  parent_position: number | null;
  program_id: string | null;
  accounts: (string | null)[];
  data: string;
}

interface LogLine {
  position: number;
  program_id: string | null;
  outer_position: number | null;
  inner_position: number | null;
  message: string;
}

interface BalanceChange {
  account_key: string | null;
  mint: string | null;
  owner: string | null;
  pre_owner: string | null;
  decimals: number;
  pre_amount: string;
  post_amount: string;
  delta: string;
}

interface Contents {
  version: string;
  success: boolean | null;
  error: string | null;
  fee: string | null;
  priority_fee: string | null;
  compute_units: string | null;
  fee_payer: string;
  logs_truncated: boolean | null;
  account_keys: { position: number; account_key: string; is_signer: boolean; is_writable: boolean; source: string }[];
  instructions: Instruction[];
  logs: LogLine[];
  balance_changes: BalanceChange[];
}

interface Details {
  verdict: string;
  signature: string;
  transaction: {
    slot: number;
    tx_index: number | null;
    block_time: string | null;
    content_hash: string;
    retention_state: string;
    processing_state: string;
    lifecycle_reason: string | null;
  } | null;
  core: Contents | null;
  ledger: {
    stage: string;
    processor_name: string;
    processor_version: number;
    status: string;
    input_is_current: boolean;
    output_removed: boolean;
    attempt_count: number;
    error_message: string | null;
    finished_at: string | null;
  }[];
  observations: {
    received_at: string;
    status: string;
    provider: string;
    endpoint_code: string;
    protocol: string;
    acquisition_method: string;
    origin: string;
    error_code: string | null;
  }[];
  conflicts: { id: number; field: string; slot: number; resolution: string | null; created_at: string }[];
  dead_letters: { id: number; error_code: string; reason: string; resolution: string | null }[];
}

interface Snapshot {
  role: string;
  lifecycle: string;
  health: string;
  queue_capacity_bytes: number;
  queue_depth_bytes: number;
  in_flight: number;
  totals: Record<string, number>;
  faults: Record<string, string>;
}

interface Pipeline {
  network: string;
  services: { process: string; snapshot: Snapshot }[];
}

interface Holdings {
  transactions: number;
  transactions_estimated: boolean;
  min_slot: number | null;
  max_slot: number | null;
  awaiting_hydration: number;
  awaiting_extraction: number;
  failed: number;
  conflicts: number;
  dead_letters: number;
  database_bytes: number;
  migrations: { version: number; description: string; installed_on: string; success: boolean }[];
  tables: { name: string; rows: number; bytes: number; index_bytes: number }[];
}

interface Coverage {
  address: string | null;
  votes: boolean;
  wanted: [number, number][];
  ranges: { first: number; last: number; basis: string }[];
  gaps: { first: number; last: number; reason: string; error: string | null }[];
}

interface IncompleteDocuments {
  count: number;
  is_truncated: boolean;
  first_slot: number | null;
  last_slot: number | null;
}

interface Campaign {
  id: string;
  mode: string | null;
  state: string;
  reason: string | null;
  selected: number;
  completed: number;
  extracted: number;
  skipped: number;
  failed: number;
  created_at: string;
}

interface Providers {
  transactions: number;
  min_slot: number | null;
  max_slot: number | null;
  sources: {
    source: string;
    provider: string;
    seen: number;
    seen_first: number;
    missed: number;
    delay_p50_ms: number;
    delay_p90_ms: number;
    delay_p99_ms: number;
  }[];
  endpoints: { endpoint: string; not_found: number; errors: number }[];
}
