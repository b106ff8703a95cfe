<?xml version="1.0" encoding="utf-8"?>
<api version="4">
  <sdk id="30" shortname="R-ext" name="R Extensions" reference="android/os/Build$VERSION_CODES$R"/>
  <class name="android/os/Build" since="1">
    <field name="CPU_ABI" since="4" deprecated="21"/>
    <field name="SOC_MODEL" since="31"/>
  </class>
  <class name="android/os/Build$VERSION" since="1">
    <field name="SDK_INT" since="4"/>
  </class>
  <class name="java/io/File" since="1">
    <extends name="java/lang/Object"/>
    <method name="&lt;init>(Ljava/lang/String;)V"/>
    <method name="exists()Z"/>
    <method name="toPath()Ljava/nio/file/Path;" since="26"/>
  </class>
  <class name="java/lang/Exception" since="1">
    <extends name="java/lang/Throwable"/>
  </class>
  <class name="java/lang/Math" since="1">
    <method name="multiplyHigh(JJ)J" since="31"/>
    <method name="fma(DDD)D" since="33.0"/>
  </class>
  <class name="java/lang/Object" since="1">
    <method name="&lt;init>()V"/>
    <method name="toString()Ljava/lang/String;"/>
  </class>
  <class name="java/lang/Runnable" since="1">
    <method name="run()V"/>
  </class>
  <class name="java/lang/String" since="1"/>
  <class name="java/lang/System" since="1">
    <method name="getProperty(Ljava/lang/String;)Ljava/lang/String;"/>
    <method name="loadLibrary(Ljava/lang/String;)V"/>
  </class>
  <class name="java/lang/Throwable" since="1">
    <method name="addSuppressed(Ljava/lang/Throwable;)V" since="19"/>
  </class>
  <class name="java/nio/Buffer" since="1">
    <method name="flip()Ljava/nio/Buffer;"/>
  </class>
  <class name="java/nio/ByteBuffer" since="1">
    <extends name="java/nio/Buffer"/>
  </class>
  <class name="java/nio/file/Path" module="framework" since="26" sdks="0:26"/>
  <class name="java/util/function/Supplier" since="24"/>
</api>
