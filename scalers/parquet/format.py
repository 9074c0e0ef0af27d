"""The field ids and enum values of parquet.thrift that this package reads or writes."""

MAGIC = b"PAR1"
ENCRYPTED_MAGIC = b"PARE"
# The field that any struct may have for a vendor's own bytes. An early text of the format left its id
# out of zigzag form, which reads as the second number.
EXTENSION_FIELDS = (32767, -16384)


class FileMetaData:
    VERSION, SCHEMA, NUM_ROWS, ROW_GROUPS, KEY_VALUES, CREATED_BY, COLUMN_ORDERS = range(1, 8)
    ENCRYPTION_ALGORITHM = 8


class KeyValue:
    KEY, VALUE = 1, 2


class SchemaElement:
    TYPE, TYPE_LENGTH, REPETITION, NAME, NUM_CHILDREN, CONVERTED_TYPE = range(1, 7)
    SCALE, PRECISION, FIELD_ID, LOGICAL_TYPE = range(7, 11)


class RowGroup:
    COLUMNS, TOTAL_BYTE_SIZE, NUM_ROWS, SORTING_COLUMNS, FILE_OFFSET, TOTAL_COMPRESSED_SIZE = range(1, 7)


class SortingColumn:
    COLUMN = 1


class ColumnChunk:
    FILE_PATH, FILE_OFFSET, META_DATA, OFFSET_INDEX_OFFSET, OFFSET_INDEX_LENGTH = range(1, 6)
    COLUMN_INDEX_OFFSET, COLUMN_INDEX_LENGTH, CRYPTO_METADATA = range(6, 9)


class ColumnMetaData:
    TYPE, ENCODINGS, PATH, CODEC, NUM_VALUES, UNCOMPRESSED_SIZE, COMPRESSED_SIZE = range(1, 8)
    KEY_VALUES, DATA_PAGE_OFFSET, INDEX_PAGE_OFFSET, DICTIONARY_PAGE_OFFSET = range(8, 12)
    STATISTICS, ENCODING_STATS, BLOOM_FILTER_OFFSET, BLOOM_FILTER_LENGTH = range(12, 16)


class Statistics:
    NULL_COUNT, DISTINCT_COUNT, MAX_VALUE, MIN_VALUE, IS_MAX_EXACT, IS_MIN_EXACT = range(3, 9)


class OffsetIndex:
    PAGE_LOCATIONS = 1


class PageLocation:
    OFFSET, SIZE, FIRST_ROW = 1, 2, 3


class BloomFilterHeader:
    NUM_BYTES = 1


class PageHeader:
    TYPE, UNCOMPRESSED_SIZE, COMPRESSED_SIZE, CRC, DATA, INDEX, DICTIONARY, DATA_V2 = range(1, 9)


class DataPageHeader:
    NUM_VALUES, ENCODING, DEFINITION_LEVEL_ENCODING, REPETITION_LEVEL_ENCODING = range(1, 5)


class DataPageHeaderV2:
    NUM_VALUES, NUM_NULLS, NUM_ROWS, ENCODING = range(1, 5)
    DEFINITION_LEVELS_SIZE, REPETITION_LEVELS_SIZE, IS_COMPRESSED = range(5, 8)


class DictionaryPageHeader:
    NUM_VALUES, ENCODING = 1, 2


class PageEncodingStats:
    PAGE_TYPE, ENCODING, COUNT = 1, 2, 3


class PageType:
    DATA, INDEX, DICTIONARY, DATA_V2 = range(4)


class Type:
    BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY = range(8)


class Repetition:
    REQUIRED, OPTIONAL, REPEATED = range(3)


class Encoding:
    PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8


class Codec:
    UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, HADOOP_LZ4, ZSTD, LZ4_RAW = range(8)


class ConvertedType:
    UTF8, LIST, ENUM, DECIMAL, DATE = 0, 3, 4, 5, 6
    TIMES, TIMESTAMPS = (7, 8), (9, 10)  # in milliseconds, then microseconds
    INTEGERS = range(11, 19)  # UINT_8 to UINT_64, then INT_8 to INT_64


class LogicalType:
    STRING, MAP, LIST, ENUM, DECIMAL, DATE, TIME, TIMESTAMP = range(1, 9)
    INTEGER, NULL, JSON, BSON, UUID, FLOAT16, VARIANT = range(10, 17)
