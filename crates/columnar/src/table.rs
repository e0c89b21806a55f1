//! One Parquet file that is open for reading, and how weir writes one.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
    RowSelection,
};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    KeyValue, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::{ChunkReader, Length};

/// Small pages let a reader that wants few rows decompress little.
pub fn properties(notes: impl IntoIterator<Item = (&'static str, String)>) -> WriterPropertiesBuilder {
    let notes = notes.into_iter().map(|(key, value)| KeyValue::new(key.to_owned(), value));
    WriterProperties::builder()
        .set_created_by(concat!("weir version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_data_page_row_count_limit(4096)
        .set_dictionary_page_size_limit(64 << 10)
        .set_key_value_metadata(Some(notes.collect()))
}

/// Which rows of a row group to read.
pub enum Rows {
    None,
    All,
    Some(BooleanBuffer),
}

pub struct Table {
    pub file: Place,
    pub metadata: ArrowReaderMetadata,
    /// The same with the places of the pages, which only a reader of some rows needs.
    indexed: OnceLock<Arc<ParquetMetaData>>,
}

impl Table {
    /// The Arrow types that other programs note in a file are ignored, since they change no value.
    pub fn open(file: File, own_mark: &str) -> Result<Self> {
        let file = Place { length: file.metadata()?.len(), file: Arc::new(file), at: 0 };
        let parsed = Arc::new(ParquetMetaDataReader::new().parse_and_finish(&file)?);
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(note(&parsed, own_mark).is_none());
        Ok(Self { file, metadata: ArrowReaderMetadata::try_new(parsed, options)?, indexed: OnceLock::new() })
    }

    pub fn note(&self, key: &str) -> Option<&str> {
        note(self.metadata.metadata(), key)
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// Reads some columns of a row group. The top-level column `as_dictionary` keeps its distinct values apart.
    pub fn read(
        &self,
        group: usize,
        columns: ProjectionMask,
        as_dictionary: Option<usize>,
        rows: Rows,
        batch: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let mut fields = self.metadata.schema().fields().to_vec();
        if let Some(field) = as_dictionary.map(|index| &mut fields[index]) {
            let keyed = DataType::Dictionary(DataType::Int32.into(), field.data_type().clone().into());
            *field = Arc::new((**field).clone().with_data_type(keyed));
        }
        let parsed = if matches!(rows, Rows::Some(_)) { self.indexed()? } else { self.metadata.metadata() };
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let metadata = ArrowReaderMetadata::try_new(parsed.clone(), options)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), metadata)
            .with_projection(columns)
            .with_batch_size(batch);
        match rows {
            Rows::None => reader.with_row_groups(Vec::new()),
            Rows::All => reader.with_row_groups(vec![group]),
            Rows::Some(mask) => reader
                .with_row_groups(vec![group])
                .with_row_selection(RowSelection::from_boolean_buffer(mask)),
        }
        .build()
    }

    /// How many rows of a row group come to about a megabyte.
    pub fn batch_rows(&self, group: usize) -> usize {
        let group = &self.groups()[group];
        let unencoded = |column: &parquet::file::metadata::ColumnChunkMetaData| {
            column.unencoded_byte_array_data_bytes().unwrap_or(column.uncompressed_size()).max(0)
        };
        let bytes = group.columns().iter().map(unencoded).fold(0, i64::saturating_add);
        let row = bytes / group.num_rows().max(1) + 32 * group.num_columns() as i64;
        ((1 << 20) / row.max(1)).clamp(1, 2048) as usize
    }

    fn indexed(&self) -> Result<&Arc<ParquetMetaData>> {
        if let Some(indexed) = self.indexed.get() {
            return Ok(indexed);
        }
        let reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Optional);
        let indexed = reader.parse_and_finish(&self.file)?;
        Ok(self.indexed.get_or_init(|| indexed.into()))
    }
}

fn note<'m>(metadata: &'m ParquetMetaData, key: &str) -> Option<&'m str> {
    metadata.file_metadata().key_value_metadata()?.iter().find(|note| note.key == key)?.value.as_deref()
}

/// A place in a file that several threads read at once.
#[derive(Clone)]
pub struct Place {
    file: Arc<File>,
    length: u64,
    at: u64,
}

impl Read for Place {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|&count| self.at += count as u64)
    }
}

impl Length for Place {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Place {
    type T = BufReader<Self>;

    fn get_read(&self, at: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(1024, Self { at, ..self.clone() }))
    }

    fn get_bytes(&self, at: u64, length: usize) -> Result<Bytes> {
        if at.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("a part of the file lies beyond its end".into()));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes.into())
    }
}
