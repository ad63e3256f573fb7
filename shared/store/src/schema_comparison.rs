//! Compares a store's schema with the one that the migrations create.
//!
//! The expected schema is built on the same server, in a transaction that is rolled back: the store's schemas
//! are renamed, which locks none of their tables, and the migrations run again. So both sides are described by
//! one server version, and no list has to follow the migrations.

use std::collections::{BTreeMap, BTreeSet};

use slotkeep_model::Result;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::{
    Store,
    connection::connect,
    error::Coded,
    schema::{LOCK_MIGRATIONS, migrator},
};

/// Objects that a user added are not differences.
#[derive(Debug, Default)]
pub struct SchemaDifferences {
    pub missing: Vec<String>,
    /// Objects that exist with another definition.
    pub changed: Vec<String>,
}

/// Definitions by relation (empty for a function), then by description.
type Catalog = BTreeMap<String, BTreeMap<String, String>>;

/// One row for each object in the schemas `$1`. Indexes and keys are identified by their definition, since
/// their generated names vary. An index that is not valid counts as missing.
const LIST_OBJECTS: &str = "
    WITH relation AS (
        SELECT c.*, c.oid::regclass::text AS name
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = ANY ($1) AND c.relkind IN ('r', 'p', 'v', 'm')
    )
    SELECT name, '',
           CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid, true)
                ELSE concat_ws(' ', relpersistence, pg_get_partkeydef(oid),
                               (SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = r.oid),
                               -- ops.ensure_partitions looks for this comment.
                               obj_description(oid, 'pg_class') LIKE 'Partitioned by slot.%') END
    FROM relation r
    UNION ALL
    SELECT r.name, 'column ' || a.attname,
           concat_ws(' ', format_type(a.atttypid, a.atttypmod), a.attcollation::regcollation, a.attnotnull,
                     a.attidentity, a.attgenerated, pg_get_expr(d.adbin, d.adrelid, true))
    FROM relation r
    JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    UNION ALL
    SELECT r.name,
           concat(CASE WHEN i.indisunique THEN 'unique ' END, 'index ',
                  substring(pg_get_indexdef(i.indexrelid, 0, true) FROM 'USING .*')),
           ''
    FROM relation r JOIN pg_index i ON i.indrelid = r.oid AND i.indisvalid
    UNION ALL
    SELECT r.name,
           'constraint ' || CASE c.contype WHEN 'c' THEN c.conname ELSE pg_get_constraintdef(c.oid, true) END,
           pg_get_constraintdef(c.oid, true)
    FROM relation r JOIN pg_constraint c ON c.conrelid = r.oid AND c.contype <> 'n'
    UNION ALL
    SELECT r.name, 'trigger ' || t.tgname, concat_ws(' ', t.tgenabled, t.tgtype, t.tgfoid::regproc)
    FROM relation r JOIN pg_trigger t ON t.tgrelid = r.oid AND NOT t.tgisinternal
    UNION ALL
    SELECT '', 'function ' || p.oid::regprocedure,
           concat_ws(' ', pg_get_function_result(p.oid), p.prosrc, pg_get_function_sqlbody(p.oid))
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE n.nspname = ANY ($1)";

/// One partition of each table, from slot 0, is the template for all of that table's partitions.
const CREATE_TEMPLATE_PARTITIONS: &str = "
    INSERT INTO ops.store (network, genesis_hash, partition_slots) VALUES ('', '', 1024);
    SELECT ops.ensure_partitions('raw', 0), ops.ensure_partitions('core', 0)";

impl Store {
    /// Compares a store whose migrations are current. Returns `None` if the user lacks `CREATE` on the database
    /// or does not own the store's schemas, or if the database is read-only.
    pub async fn compare_schema(url: &str) -> Result<Option<SchemaDifferences>> {
        let (_, mut connection) = connect(url).await?;
        let begin = "BEGIN; SET LOCAL search_path = pg_catalog; SET LOCAL jit = off;
                     SET LOCAL client_min_messages = warning; SET LOCAL idle_in_transaction_session_timeout = '30s'";
        let mut transaction = connection.begin_with(begin).await.coded()?;
        let schemas = list_schemas();
        let is_permitted = sqlx::query_scalar(
            "SELECT has_database_privilege(current_database(), 'CREATE')
                    AND current_setting('transaction_read_only') = 'off'
                    AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = ANY ($1) AND NOT pg_has_role(nspowner, 'USAGE'))",
        );
        if !is_permitted.bind(&schemas).fetch_one(&mut *transaction).await.coded()? {
            return Ok(None);
        }
        let actual = read_catalog(&mut transaction, &schemas).await?;
        create_expected_schema(&mut transaction, &schemas).await?;
        let expected = read_catalog(&mut transaction, &schemas).await?;
        transaction.rollback().await.coded()?;
        Ok(Some(compare_catalogs(&expected, &actual)))
    }
}

/// The schemas that the migrations create.
fn list_schemas() -> Vec<String> {
    let migrator = migrator();
    let lines = migrator.iter().flat_map(|migration| migration.sql.as_str().lines());
    lines
        .filter_map(|line| Some(line.strip_prefix("CREATE SCHEMA ")?.strip_suffix(';')?.to_owned()))
        .collect()
}

async fn create_expected_schema(connection: &mut PgConnection, schemas: &[String]) -> Result<()> {
    connection.execute(LOCK_MIGRATIONS).await.coded()?;
    for schema in schemas {
        let rename = format!(
            "DO $$ BEGIN ALTER SCHEMA {schema} RENAME TO slotkeep_compared_{schema};
             EXCEPTION WHEN invalid_schema_name THEN END $$"
        );
        connection.execute(AssertSqlSafe(rename)).await.coded()?;
    }
    for migration in migrator().iter() {
        connection.execute(migration.sql.clone()).await.coded()?;
    }
    connection.execute(CREATE_TEMPLATE_PARTITIONS).await.coded().map(drop)
}

async fn read_catalog(connection: &mut PgConnection, schemas: &[String]) -> Result<Catalog> {
    let rows: Vec<(String, String, String)> =
        sqlx::query_as(LIST_OBJECTS).bind(schemas).fetch_all(connection).await.coded()?;
    let mut catalog = Catalog::new();
    for (relation, object, definition) in rows {
        catalog.entry(relation).or_default().insert(object, definition);
    }
    Ok(catalog)
}

/// The name of the partition from slot 0 of the same table, if `relation` is named as a partition.
fn get_template_name(relation: &str) -> Option<String> {
    let (table, first_slot) = relation.strip_prefix("parts.")?.rsplit_once('_')?;
    first_slot.parse::<u64>().ok().map(|_| format!("parts.{table}_0"))
}

fn compare_catalogs(expected: &Catalog, actual: &Catalog) -> SchemaDifferences {
    // Partitions are created on demand, so only those that exist are compared.
    let relations: BTreeSet<_> = (expected.keys().filter(|name| get_template_name(name).is_none()))
        .chain(actual.keys().filter(|name| get_template_name(name).is_some()))
        .collect();
    let mut differences = SchemaDifferences::default();
    for relation in relations {
        let template_name = get_template_name(relation);
        let Some(expected_objects) = expected.get(template_name.as_ref().unwrap_or(relation)) else {
            continue;
        };
        let actual_objects = actual.get(relation);
        if actual_objects.is_none() && !relation.is_empty() {
            differences.missing.push(relation.clone());
            continue;
        }
        for (object, definition) in expected_objects {
            let name = if relation.is_empty() || object.is_empty() {
                format!("{relation}{object}")
            } else {
                format!("{object} on {relation}")
            };
            match actual_objects.and_then(|objects| objects.get(object)) {
                None => differences.missing.push(name),
                Some(found) if found != definition => differences.changed.push(name),
                Some(_) => {}
            }
        }
    }
    differences
}
