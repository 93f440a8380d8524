-- Plain conversions of Bronze text. None of them raises: what does not convert is NULL.
-- Each tries a cheap test for clean text first.

macro silver_trim(RAW) as trim(RAW, e' \t\r\n' || chr(160));

macro silver_unpadded(RAW) as
    case when RAW >= '!' and RAW < '~' and RAW[-1] between '!' and '~' then RAW else silver_trim(RAW) end;

macro silver_blank(RAW) as
    case when RAW >= '!' and RAW < '~' then false else coalesce(silver_trim(RAW) = '', true) end;

-- A comparison, not AND, so that DuckDB computes CONVERTED once when the value is selected too.
macro silver_failed(RAW, CONVERTED) as (CONVERTED is null) > silver_blank(RAW);

macro silver_boolean(RAW) as
    case
        when RAW in ('1', 'true', 'True') then true
        when RAW in ('0', 'false', 'False') then false
        when lower(silver_trim(RAW)) in ('t', 'true', 'y', 'yes', '1') then true
        when lower(silver_trim(RAW)) in ('f', 'false', 'n', 'no', '0') then false
    end;

macro silver_word(RAW, TRUE_WORDS, FALSE_WORDS) as
    invoke(lambda word: case
        when list_contains(TRUE_WORDS, word) then true
        when list_contains(FALSE_WORDS, word) then false
    end, lower(silver_trim(RAW)));

-- The text without padding, and with a Unicode or trailing minus as a leading one. `5,-` is a price, not minus five.
macro silver_signed(RAW) as regexp_replace(silver_trim(RAW), '^(?:−(.*)|([\d.].*\d|\d)[-−])$', '-\1\2');

macro silver_whole(raw) as
    invoke(lambda whole: case
        when whole::varchar = raw then whole
        else try_cast(regexp_extract(silver_signed(raw), '^([+-]?\d+)(?:\.0*)?$', 1) as bigint)
    end, try_cast(raw as bigint));

-- A number without its exponent, because DuckDB's own cast to decimal misreads some. NULL for other text.
macro spark_positional(NUMERAL) as
    invoke(lambda piece: case when piece['whole'] || piece['part'] <> '' then invoke(
        lambda digits, shift: piece['sign'] || case
            when digits = '' then '0'
            when length(digits) + shift > 40 then repeat('9', 41)
            when length(digits) + shift < -40 then '0'
            when shift >= 0 then digits || repeat('0', shift)
            else '0' || left(digits, shift) || '.' || right(repeat('0', 40) || digits, -shift)
        end,
        ltrim(piece['whole'] || piece['part'], '0'),
        coalesce(try_cast(piece['power'] as bigint), 0) - length(piece['part'])
    ) end,
    regexp_extract(NUMERAL, '^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,9}))?$', ['sign', 'whole', 'part', 'power']));

macro silver_digits(raw) as
    case when regexp_full_match(raw, '-?\d+(?:\.\d+)?') then raw else spark_positional(silver_signed(raw)) end;

-- ROUNDED, unless it differs from the text in the first 15 digits. What follows those is the noise of a double.
macro silver_unrounded(RAW, rounded) as
    invoke(lambda given: case
        when abs(given - rounded::varchar::double) < 5 * pow(10, floor(log10(greatest(abs(given), 1e-99))) - 15)
            then rounded
    end, try_cast(silver_signed(RAW) as double));

macro silver_double(raw) as
    invoke(lambda parsed: case
        when isfinite(parsed) and not contains(raw, '_') and not contains(raw, '+-') then parsed
        when not regexp_matches(raw, '_|\+-|(?i:nan\(|[-+−]nan)') then invoke(
            lambda again: case when isfinite(again) or not regexp_matches(raw, '\d') then again end,
            try_cast(silver_signed(raw) as double))
    end, try_cast(raw as double));

-- Read from the text, because rounding to double first can give another float.
macro silver_float(raw) as
    invoke(lambda wide, narrow: case when isfinite(wide) = isfinite(narrow) then narrow end,
        silver_double(raw), coalesce(try_cast(raw as float), try_cast(silver_signed(raw) as float)));

-- The number with a point and no grouping, if it has the SHAPE that the declared separators give.
macro silver_separated(raw, SHAPE, GROUPING_MARKS, DECIMAL_MARK) as
    case when regexp_full_match(raw, SHAPE) then replace(translate(raw, GROUPING_MARKS, ''), DECIMAL_MARK, '.') end;

macro silver_binary(raw) as
    case
        when regexp_full_match(raw, '0x(?:[0-9a-fA-F]{2})*') then unhex(raw[3:])
        when not silver_blank(raw) then encode(raw)
    end;

-- Seconds east of UTC for Z, +1, +01, +0130, +01:30 and +01:30:15. NULL beyond 18 hours.
macro spark_offset(OFFSET_TEXT) as
    invoke(lambda piece: invoke(
        lambda east: case when east <= 64800 then if(piece['sign'] = '-', -east, east) end,
        try_cast(piece['h'] as integer) * 3600 + ('0' || piece['m'])::integer * 60 + ('0' || piece['s'])::integer),
    regexp_extract(regexp_replace(OFFSET_TEXT, '^(?:[Zz]|UTC|GMT|)$', '+0'),
        '^([+-])(\d\d?)(?::?([0-5]\d)(?::?([0-5]\d))?)?$', ['sign', 'h', 'm', 's']));

macro silver_instant(moment) as
    case when moment >= timestamp '0001-01-01' and moment < timestamp '10000-01-01'
        then make_timestamptz(epoch_us(moment)) end;

macro silver_iso(RAW, WITH_OFFSET) as
    invoke(lambda piece: try_cast(piece['ymd'] || ' ' || if(piece['hm'] = '', '0:00', piece['hm'])
            || if(piece['s'] = '', ':00', piece['s']) as timestamp)
        - to_seconds(spark_offset(piece['east']) * WITH_OFFSET::integer),
    regexp_extract(silver_trim(RAW),
        '^(\d{4}-\d\d?-\d\d?)(?:[ T]((?:[01]?\d|2[0-3]):[0-5]\d)(:[0-5]\d(?:\.\d+)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$',
        ['ymd', 'hm', 's', 'east']));

-- /Date(ms+0100)/. With IS_LOCAL, the result is the time at the place that the offset tells.
macro silver_dotnet(RAW, IS_LOCAL) as
    invoke(lambda moment: case when year(moment) between 1 and 9999 then moment end, invoke(
        lambda piece: make_timestamp(try_cast(piece['ms'] as bigint) * 1000) + to_minutes(IS_LOCAL::integer
            * coalesce(try_cast(piece['h'] as integer) * 60 + try_cast(piece['h'][1] || piece['m'] as integer), 0)),
        regexp_extract(silver_trim(RAW), '^$DOTNET_DATE$', ['ms', 'h', 'm'])));

macro silver_date(raw) as
    invoke(lambda parsed: case
        when strlen(raw) = 10 and parsed::varchar = raw then parsed
        when parsed >= date '0001-01-01' and regexp_full_match(raw, '\d{4}-\d\d-\d\d (?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d')
            then parsed
        when contains(raw, 'Date') then silver_dotnet(raw, true)::date
        when not contains(raw, '0000-') then silver_iso(raw, false)::date
    end, try_cast(raw as date));

macro silver_midnight(moment) as case when moment = moment::date then moment::date end;

macro silver_exact_date(raw) as
    invoke(lambda parsed: case
        when strlen(raw) = 10 and parsed::varchar = raw then parsed
        when parsed >= date '0001-01-01' and regexp_full_match(raw, '\d{4}-\d\d-\d\d[ T]00:00:00(?:\.0+)?') then parsed
        when contains(raw, 'Date') then silver_midnight(silver_dotnet(raw, true))
        when not contains(raw, '0000-') then silver_midnight(silver_iso(raw, false))
    end, try_cast(raw as date));

macro silver_timestamp(raw) as
    case
        when regexp_full_match(raw,
            '[1-9]\d{3}-\d\d-\d\d(?:[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|\+00:00)?)?')
            then make_timestamptz(epoch_us(try_cast(raw as timestamp)))
        when contains(raw, 'Date') then silver_instant(silver_dotnet(raw, false))
        when not contains(raw, '0000-') then silver_instant(silver_iso(raw, true))
    end;

-- Where the clock goes back, Java takes the first of the two instants and DuckDB the second.
macro silver_to_utc(moment, REGION) as
    invoke(lambda later: invoke(
        lambda earlier: case
            when earlier <> later and timezone(REGION, make_timestamptz(epoch_us(earlier))) = moment then earlier
            else later
        end,
        moment - (timezone(REGION, make_timestamptz(epoch_us(later) - 86400000000)) - (later - interval 24 hour))),
    make_timestamp(epoch_us(timezone(REGION, moment))));

-- Excel counts 1 January 1900 as day 1, has a 29 February 1900 that never was, and keeps milliseconds.
macro silver_excel_days(raw, SHAPE) as
    case when regexp_full_match(raw, SHAPE) then invoke(
        lambda days: case when days >= 1 and days < 2958466 and floor(days) <> 60 then
            make_timestamp(round((days - if(days < 60, 25568, 25569)) * 86400000)::bigint * 1000) end,
        try_cast(replace(raw, ',', '.') as double)) end;

macro silver_epoch(MICROS) as
    invoke(lambda since: case when since between -62135596800000000 and 253402300799999999
        then make_timestamp(since) end, MICROS);

-- PostgreSQL's open ends. Outside a lambda, DuckDB would trim every date in advance, also those that convert.
macro silver_infinity(RAW) as
    invoke(lambda word: case lower(silver_trim(word))
        when 'infinity' then timestamp '9999-12-31 23:59:59.999999'
        when '-infinity' then timestamp '0001-01-01'
    end, RAW);

-- A Java pattern that strptime can read, once SHAPE has held the text to Java's stricter rules.
macro spark_strptime(raw, SHAPE, LAYOUT) as
    case when regexp_full_match(raw, SHAPE) then try_strptime(raw, LAYOUT) end;

-- Java reads a two-digit year as 20yy.
macro spark_this_century(moment) as
    case when moment < timestamp '2000-01-01' then moment + interval 100 year else moment end;

-- Any Java pattern. FIELDS names the groups of SHAPE; a field that the pattern lacks is an empty group.
macro spark_read_fields(RAW, SHAPE, FIELDS, WITH_OFFSET) as
    invoke(lambda f: case when f['matched'] <> '' then invoke(
        lambda ymd, hours, afternoon: case
            when ymd < date '0001-01-01' then null
            when f['yday'] <> '' and date_trunc(if(f['month'] = '', 'year', 'month'),
                ymd + (try_cast(f['yday'] as integer) - dayofyear(ymd)::integer)) <> ymd then null
            when f['hour'] <> '' and f['half'] <> '' and (hours >= 12) <> afternoon then null
            else ymd + coalesce(try_cast(f['yday'] as integer) - dayofyear(ymd)::integer, 0) + to_microseconds(
                (case
                    when f['hour'] <> '' then hours
                    else coalesce(try_cast(f['hour12'] as bigint) % 12, 0) + afternoon::integer * 12
                end * 3600 + ('0' || f['minute'])::bigint * 60 + ('0' || f['second'])::bigint
                - spark_offset(f['east']) * WITH_OFFSET::integer) * 1000000 + rpad(f['fraction'], 6, '0')::bigint)
        end,
        try_cast(concat_ws('-',
            case when f['yy'] <> '' then '20' || f['yy'] when f['year'] <> '' then lpad(f['year'], 4, '0') else '1970' end,
            coalesce(try_cast(f['month'] as integer),
                (instr('jan feb mar apr may jun jul aug sep oct nov dec', lower(left(f['month'], 3))) + 3) // 4),
            coalesce(try_cast(f['day'] as integer), 1)) as date),
        try_cast(f['hour'] as bigint) % 24,
        upper(f['half']) = 'PM'
    ) end, regexp_extract(RAW, SHAPE, FIELDS));
